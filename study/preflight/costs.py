"""The time and memory of trials: by formula, or by measuring where a model is the user's own."""

from study.preflight.process import PreflightProcess
from study.settings import estimates
from study.settings.dotted import Settings
from study.settings.estimates import Cost, Profile
from study.settings.schema import SETTINGS
from study.settings.study_file.study import Study
from study.settings.training import lists
from study.settings.trials import Trial, computed, digest, has_own_model
from study.support.display import Display

# Beside those that may differ within a stack, these do not change the cost of a step or a test.
_FREE = ("train.steps", "train.warmup", "train.schedule", "train.weight_decay", "eval.control")


class Costs:
    def __init__(self, study: Study, preflight: PreflightProcess, display: Display) -> None:
        self.study, self.preflight, self.display = study, preflight, display
        self._profiles: dict[str, Profile | None] = {}
        self._closed = False

    def of(self, cell: Settings, counted: int | None = None, trains: bool = True) -> Cost:
        """A trial that only tests a stored learner takes no step, not even to be measured."""
        measured = has_own_model(cell) and not lists(cell)
        profile = self._profile(cell, trains) if measured else None
        return estimates.cost(cell, counted, profile, trains)

    def close(self) -> None:
        """From now on, a model that was not measured counts as the largest that was."""
        self._closed = True
        self.preflight.close()

    def _profile(self, cell: Settings, trains: bool) -> Profile | None:
        kept = (k for k in computed(cell) if not (k in _FREE or SETTINGS[k].per_member))
        if (key := digest([trains, {k: cell[k] for k in kept}])) in self._profiles:
            return self._profiles[key]
        if self._closed:
            return max(
                filter(None, self._profiles.values()), key=lambda p: p.gigabytes, default=None
            )
        if not self._profiles:
            self.display.say("Measuring the time and memory of your model in each cell")
        self._profiles[key] = self._measure(cell, trains)
        return self._profiles[key]

    def _measure(self, cell: Settings, trains: bool) -> Profile | None:
        answer = self.preflight.profile(
            Trial(cell, 0).carrying(self.study.context.attachments), trains
        )
        if isinstance(answer, str):
            self.display.warn(f"a model could not be measured, so its cost is a guess: {answer}")
            return None
        if answer.gigabytes > (limit := self.study.resources.memory_gb):
            self.display.warn(f"a model seems to need more than resources.memory_gb ({limit:g})")
        return answer
