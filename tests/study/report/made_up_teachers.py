"""Studies of teachers whose results are made up, with a known answer."""

from tests.helpers import analysed, made_up_study

T, CAPACITY, LAYERS = "data.train_length", "learner.capacity", "learner.hidden_layers"
FIVE_AXES = {
    "teacher.family": ["ssm", "rnn"],
    CAPACITY: [10, 20],
    T: [2, 4],
    "learner.hidden_layers": [0, 1, 2],
    "train.optimizer": ["soap", "adamw"],
    "teacher.gap": [0, 0.1],
}


def truth(settings, seed):
    """Too small never fits, and the more spare capacity, the longer T must be."""
    spare = settings["learner.state_dim"] - 20
    if spare < 0:
        return "underfit"
    return "generalizes" if settings[T] >= (4 if spare else 2) else "fits_only"


def analysis(root, source, verdict=truth, **request):
    return analysed(made_up_study(root, source, verdict), **request)
