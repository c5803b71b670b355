"""A search's candidates as an Optuna study, which is held in memory only."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import optuna
from optuna import distributions
from optuna.study import StudyDirection
from optuna.trial import TrialState

from study.results.search import Candidate
from study.settings.study_file.search import Dimension, Search

MIN_FOR_IMPORTANCE = 8  # complete candidates
_STATES = {
    "waiting": TrialState.RUNNING,
    "failed": TrialState.FAIL,
    "pruned": TrialState.PRUNED,
    "diverged": TrialState.COMPLETE,  # with the worst value, so that the sampler keeps away
    "complete": TrialState.COMPLETE,
}


@contextmanager
def quiet_optuna() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(level)


def _distribution(dimension: Dimension) -> distributions.BaseDistribution:
    if dimension.choices:
        return distributions.CategoricalDistribution(dimension.choices)
    if isinstance(dimension.low, int):
        return distributions.IntDistribution(dimension.low, int(dimension.high), dimension.log)
    return distributions.FloatDistribution(dimension.low, dimension.high, dimension.log)


def optuna_distributions(search: Search) -> dict[str, distributions.BaseDistribution]:
    return {key: _distribution(dimension) for key, dimension in search.space.items()}


def optuna_study(search: Search, candidates: list[Candidate], name: str = "search") -> optuna.Study:
    directions = [StudyDirection[name.upper()] for name in search.objectives.values()]
    with quiet_optuna():
        study = optuna.create_study(study_name=name, directions=directions)
        study.set_metric_names(list(search.objectives))
        for candidate in candidates:
            state = _STATES[candidate.state]
            rungs = candidate.rows[0].get("rungs", []) if candidate.rows else []
            trial = optuna.trial.create_trial(
                state=state,
                params=candidate.origin.params,
                distributions=optuna_distributions(search),
                values=candidate.values(search) if state == TrialState.COMPLETE else None,
                intermediate_values=dict(enumerate(rungs)),
                user_attrs={"trial_ids": candidate.entry.ids},
            )
            study.add_trial(trial)
    return study


def importances(search: Search, candidates: list[Candidate]) -> dict[str, float]:
    """Return each setting's share of the variation in the first objective, by PED-ANOVA."""
    study = optuna_study(search, [c for c in candidates if c.state in ("complete", "diverged")])
    if len(search.space) < 2 or len(study.trials) < MIN_FOR_IMPORTANCE:
        return {}
    sign = 1 if next(iter(search.objectives.values())) == "minimize" else -1
    with quiet_optuna():
        found = optuna.importance.get_param_importances(
            study,
            evaluator=optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25),
            target=lambda trial: sign * trial.values[0],
        )
    return {key: float(share) for key, share in found.items() if math.isfinite(share)}
