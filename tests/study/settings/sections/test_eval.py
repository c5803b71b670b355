"""Where the search for the worst exact fit is on, and where asking for it is refused."""

import pytest

from study import StudyError
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from tests.study.trial.phases.test_finish import LINEAR

SSM = {"teacher.family": "ssm"}
FINITE = {"teacher.state_dim": 2, "teacher.weight_step": 1, "data.dim": 1, "data.train_length": 2}
IMPOSSIBLE = [
    ({"data.task": "copy", "learner.family": "gru"}, "needs a squared-error loss, and copy"),
    (SSM | {"train.recipe": "quick"}, "no exact finish; set train.recipe=exact"),
    (SSM | {"learner.capacity": 64}, "at most 6,000 parameters"),
    (SSM | {"learner.capacity": 64, "train.recipe": "exact"}, "at most 6,000 parameters"),
    (SSM | {"data.label_noise": 0.1}, "no fit to noisy labels is exact"),
    (SSM | FINITE | {"train.recipe": "listed"}, "a listing already picks the worst"),
]


def settings(given):
    (cell,) = read_study(given).cells
    return cell.settings


def test_it_is_on_by_default_and_changes_no_id():
    on, off = settings(SSM), settings(SSM | {"eval.worst_fit": False})
    assert on["eval.worst_fit"] and Trial(on, 0).id == Trial(off, 0).id


@pytest.mark.parametrize(("given", "reason"), IMPOSSIBLE)
def test_where_no_fit_can_be_exact_it_is_off_and_asking_is_refused(given, reason):
    assert settings(given)["eval.worst_fit"] is False
    assert settings(given | {"eval.worst_fit": False}) == settings(given)
    with pytest.raises(StudyError, match=f"eval.worst_fit: .*{reason}"):
        settings(given | {"eval.worst_fit": True})


def test_asking_is_refused_for_a_users_model_that_cannot_run_in_float64(own):
    study = "teacher.family: ssm\nlearner.family: models.py:Net\ntrain.recipe: default"
    with pytest.raises(StudyError, match=r"eval\.worst_fit: .*must run in float64"):
        own({"models.py": LINEAR.format("x.float()")}, study, "eval.worst_fit=true")


def test_the_frontier_of_every_fit_is_refused_without_it():
    search = {"mode": "frontier", "frontier": "every_fit", "data.train_length": [2, 3]}
    with pytest.raises(StudyError, match=r"every_fit needs eval\.worst_fit: .*no exact finish"):
        read_study(SSM | {"train.recipe": "quick", "search": search})
