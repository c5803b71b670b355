"""The time and memory of trials: by formula, or by measuring where a model is the user's own."""

from study.preflight.process import PreflightError, PreflightProcess
from study.settings import estimates
from study.settings.dotted import Settings
from study.settings.estimates import Cost, Profile
from study.settings.schema import SETTINGS
from study.settings.sections.train import UNTIL_FIT_KEYS, is_listing
from study.settings.study_file.study import Study
from study.settings.trials import Trial, digest, has_user_model, identifying_settings
from study.support.display import Display

# These settings, and those that may differ within a stack, do not change what a step costs.
_FREE = (
    *("train.steps", "train.warmup", "train.schedule", "train.weight_decay", *UNTIL_FIT_KEYS),
    *("eval.control", "eval.snapshots"),
)


class Costs:
    """The cost of each cell's trials. Without a preflight process, nothing is measured."""

    def __init__(self, study: Study, preflight: PreflightProcess | None, display: Display) -> None:
        self.study, self.preflight, self.display = study, preflight, display
        self._profiles: dict[str, Profile | None] = {}

    def of(self, cell: Settings, parameters: int | None = None, trains: bool = True) -> Cost:
        """Return the cost of a trial, or of its test alone unless it `trains`."""
        measured = has_user_model(cell) and not is_listing(cell)
        profile = self._profile(cell, trains) if measured else None
        return estimates.cost(cell, parameters, profile, trains)

    def stop_measuring(self) -> None:
        """Let each model that is not yet measured count as the largest that is."""
        self.preflight = None

    def _profile(self, cell: Settings, trains: bool) -> Profile | None:
        kept = (k for k in identifying_settings(cell) if not (k in _FREE or SETTINGS[k].per_member))
        if (key := digest([trains, {k: cell[k] for k in kept}])) in self._profiles:
            return self._profiles[key]
        if self.preflight is None:
            known = filter(None, self._profiles.values())
            return max(known, key=lambda profile: profile.gigabytes, default=None)
        if not self._profiles:
            self.display.say("Measuring the time and memory of your model in each cell")
        trial, profile = Trial(cell, 0).with_attachments(self.study.context.attachments), None
        try:
            profile = self.preflight.profile(trial, trains)
        except PreflightError as error:
            self.display.warn(f"a model could not be measured, so its cost is a guess: {error}")
        if profile and profile.gigabytes > (limit := self.study.resources.memory_gb):
            self.display.warn(f"a model seems to need more than resources.memory_gb ({limit:g})")
        self._profiles[key] = profile
        return profile
