"""Adding the search for the worst exact fit to a tested learner's record."""

import time

import torch

from models.user_model.adapter import BrokenRule
from study.settings.spec import EvalSpec
from study.settings.trials import Trial
from study.store.formats import Finished, WorstFit
from study.store.starts import Unsearched
from study.trial.attempts import with_fields
from study.trial.stored_learner import load_if_intact, measure_other_fit, mismatch_message
from study.trial.training import Observer
from study.trial.user_code.python_state.changes import with_few_rollbacks
from study.trial.worst_fit.directions import count_directions
from study.trial.worst_fit.exact_fit import ExactFit
from study.trial.worst_fit.search import Search


def with_worst_fit(
    trial: Trial, start: Unsearched, observer: Observer, device: torch.device
) -> Finished:
    """Count the directions, make the tries that are left, and test the best one."""
    stored, earlier = start.learner, start.learner.record.worst_fit
    began = saved_at = time.perf_counter()
    if not (state := load_if_intact(trial, stored, device)):
        raise ValueError(mismatch_message(stored.record))
    with with_few_rollbacks(state.learner):
        fit = ExactFit(state)
        if earlier:
            log = earlier.model_copy(update={"ended": False}, deep=True)
        else:
            log = WorstFit(directions=count_directions(fit, EvalSpec.of(trial).length))
        began -= log.seconds
        if start.generalizes:
            search = Search(fit, log)
            for _ in search.tries():
                log.seconds = time.perf_counter() - began
                if time.perf_counter() - saved_at >= observer.checkpoint_seconds:
                    observer.searched(with_fields(stored, worst_fit=log.model_copy(deep=True)))
                    saved_at = time.perf_counter()
            search.conclude(max(EvalSpec.of(trial).tolerances))
    try:
        log.best = log.best and measure_other_fit(trial, stored, log.best, device)
    except BrokenRule as error:  # Other weights can open a path that looks ahead.
        raise ValueError(f"the fit that it found breaks a rule: {error}") from error
    log.ended, log.seconds = True, time.perf_counter() - began
    return with_fields(stored, worst_fit=log)
