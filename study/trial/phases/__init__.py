"""The phases of training. A new one is a subclass of `Phase`, and an entry in `PHASES`."""

from study.settings.spec import Spec
from study.trial.phases.descent import Descent
from study.trial.phases.finish import Finish
from study.trial.phases.listing import Listing
from study.trial.phases.phase import Phase
from study.trial.phases.refit import Refit

PHASES: list[type[Phase]] = [Listing, Descent, Finish, Refit]  # in the order in which they run


def phases_of(spec: Spec) -> list[type[Phase]]:
    return [phase for phase in PHASES if phase.applies_to(spec)]
