"""Asking Optuna's samplers for the next candidate."""

from optuna import samplers

from study.results.search.candidates import Candidate
from study.results.search.optuna_study import optuna_distributions, optuna_study, quiet_optuna
from study.settings.dotted import Settings
from study.settings.study_file.search import Search
from study.settings.trials import digest


def propose(search: Search, candidates: list[Candidate], salt: object) -> Settings:
    """Return the next candidate's values, which depend on the arguments alone."""
    study = optuna_study(search, candidates)
    seed = int(digest([search.seed, salt]), 16) % 2**32
    with quiet_optuna():
        study.sampler = samplers.RandomSampler(seed)
        if search.sampler == "tpe":
            # The constant liar keeps a batch's proposals apart.
            study.sampler = samplers.TPESampler(
                seed=seed, n_startup_trials=2 + 2 * len(search.space), constant_liar=True
            )
        return dict(study.ask(optuna_distributions(search)).params)
