"""The phases of training. Each takes the state a stretch further, in the order of `phases_of`."""

from study.settings.spec import Spec
from study.trial.phases.descent import Descent
from study.trial.phases.phase import Phase


def phases_of(spec: Spec) -> list[type[Phase]]:
    return [Descent]
