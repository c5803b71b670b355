"""What the terminal shows while trials run."""

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from study.settings import footprint
from study.settings.trials import Trial

LINE_SECONDS = 20  # between lines of progress, where the output is a file or a job's log


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Display:
    def __init__(self, quiet: bool = False) -> None:
        # Without markup or emoji, so that users' text stays text.
        self.console = Console(quiet=quiet, markup=False, emoji=False, highlight=False)
        self.errors = Console(stderr=True, markup=False, emoji=False, highlight=False)

    def say(self, text: str = "") -> None:
        self.console.print(text, soft_wrap=True)

    @staticmethod
    def quoted(argument: object) -> str:
        """For a command that the user may paste."""
        return shlex.quote(str(argument))

    def warn(self, text: str) -> None:
        self.errors.print(f"warning: {text}", style="yellow", soft_wrap=True)

    @contextmanager
    def progress(
        self, trials: list[Trial], of: int, verb: str = "Training", unplanned: int = 0
    ) -> Iterator[None]:
        """Weighs trials by their expected time, so that the time left holds for a mixed study.

        `unplanned` is about how many more a search will add.
        """
        count = f"about {len(trials) + unplanned}" if unplanned else len(trials)
        done = f"; the other {of - len(trials)} have records" if of > len(trials) else ""
        self.say(f"{verb} {count} learner{'s' * (count != 1)}{done}")
        self._cost: dict[str, float] = {}
        self._expected, self._planned, self._done, self._finished = (
            len(trials) + unplanned,
            0.0,
            0.0,
            0,
        )
        self.add(trials)
        self._shares: dict[str, float] = {}
        self._began: float | None = None
        self._said = time.monotonic()
        live = self.console.is_terminal or self.console.is_jupyter
        columns = BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
        self._bar = Progress(*columns, console=self.console, disable=not live, refresh_per_second=2)
        self._task = self._bar.add_task("starting", total=1)
        with self._bar:
            yield

    def add(self, trials: list[Trial]) -> None:
        for trial in trials:
            self._cost[trial.id] = footprint.seconds(trial.settings)
            self._planned += self._cost[trial.id]

    def advance(self, trial_id: str, share: float) -> None:
        now = time.monotonic()
        self._began = self._began or now
        self._done += (share - self._shares.get(trial_id, 0)) * self._cost[trial_id]
        self._shares[trial_id] = share
        count = max(self._expected, len(self._cost))
        done = self._done / (self._planned * count / len(self._cost))
        status = f"{self._finished}/{count} done"
        if done > 0:
            left = (now - self._began) * max(0, 1 / done - 1)
            status += f", {duration(left)} left"
        self._bar.update(self._task, completed=done, description=status)
        if self._bar.disable and now - self._said >= LINE_SECONDS:
            self._said = now
            self.say(status)

    def finish(self, trial_id: str) -> None:
        self._finished += 1
        self.advance(trial_id, 1.0)
