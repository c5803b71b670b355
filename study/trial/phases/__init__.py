"""The phases of training. Each takes the state a stretch further, in the order of `phases_of`."""

from study.settings.spec import Spec
from study.trial.phases.descent import Descent
from study.trial.phases.finish import Finish
from study.trial.phases.listing import Listing
from study.trial.phases.phase import Phase


def phases_of(spec: Spec) -> list[type[Phase]]:
    if spec.train.optimizer == "listing":
        return [Listing]
    return [Descent, Finish] if spec.train.finish_steps else [Descent]
