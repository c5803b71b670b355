"""Results of token studies that are made up, so that nothing trains."""

import numpy as np

from study.results.results import Results
from study.store.folder import Folder
from study.store.formats import Finished, Measurements
from tests.helpers import made_up_record, made_up_study


def made_up_tokens(root, source, accuracy_of, parameters_of=lambda settings: 1000):
    """Stores a study whose learners have the exact match `accuracy_of(settings, seed)`.

    That is a pair, for the lengths up to T and those beyond, or else "failed", "diverged" or None.
    """

    def verdict(settings, seed):
        return None if isinstance(found := accuracy_of(settings, seed), tuple) else found

    folder = made_up_study(root, source, verdict).folder
    for entry in folder.manifest().entries:
        for made in entry.trials():
            if isinstance(found := accuracy_of(made.settings, made.seed), tuple):
                record = made_up_record(
                    made,
                    measurements=_measured(made.settings, *found),
                    parameters=parameters_of(made.settings),
                    teacher_parameters=None,
                )
                folder.write_record(*Finished(record, b"weights").with_checksum())
    return Results(Folder(folder.path))


def _measured(settings, fit, unseen):
    T, at = settings["data.train_length"], np.arange(2, settings["eval.length"] + 1, 2)
    right, ones = np.where(at <= T, fit, unseen).astype(float), np.ones(len(at))
    test = {"accuracy": right, "token_accuracy": right, "error": 1 - right, "baseline": ones}
    test |= {"chance": 0 * ones, "examples": 512 * ones, "tokens": 512.0 * at}
    return Measurements(
        metric="mismatch_rate",
        axis="length",
        fit={name: curve[at <= T] for name, curve in test.items()},
        test=test,
        test_at=at.tolist(),
        scores={},
        example={},
    )
