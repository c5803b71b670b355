"""The progress bar, and the time that is left."""

import time
from contextlib import AbstractContextManager

from rich import progress
from rich.progress import BarColumn, TextColumn, TimeElapsedColumn

from study.support.display import Display, duration_range

LINE_SECONDS = 20  # between lines of progress, where the output is a file or a job's log
FIRST_ESTIMATE = 0.01  # the share of the work before which the start-up would swamp an estimate


class Progress:
    """A progress bar that weighs trials by their expected time, as a study may mix sizes.

    A learner that trains until it fits counts with its whole budget, until it has ended. The time
    left is then a range, from all fitting at once to none fitting.
    """

    def __init__(self, display: Display) -> None:
        self.display = display
        self._seconds: dict[str, float] = {}  # by trial id: the expected time of the whole trial
        self._shares: dict[str, float] = {}  # by trial id: how much of it is done
        self._planned = self._done = 0.0  # expected seconds, of the work of this run
        self._spared: dict[str, float] = {}  # by trial id: the seconds that a fit could still save
        self._all_spared = 0.0
        self._expected = self._finished = 0  # trials
        self._searches: dict[str, float] = {}  # by trial id: the expected time of its search
        self._queued = self._searched = 0  # searches for the worst exact fit
        self._began: float | None = None
        self._said = time.monotonic()
        console = display.console
        columns = BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
        hide = not (console.is_terminal or console.is_jupyter)
        self._bar = progress.Progress(*columns, console=console, disable=hide, refresh_per_second=2)
        self._task = self._bar.add_task("starting", total=1)

    def add(self, trial_id: str, seconds: float, done: float = 0.0, spared: float = 0.0) -> None:
        """Add a trial, of which an earlier run did the share `done`. A fit can save `spared`."""
        self._seconds[trial_id], self._shares[trial_id] = seconds, done
        self._planned += seconds * (1 - done)
        self._set_spared(trial_id, spared)

    def _set_spared(self, trial_id: str, seconds: float) -> None:
        seconds = min(seconds, self._seconds[trial_id] * (1 - self._shares[trial_id]))
        self._all_spared += seconds - self._spared.get(trial_id, 0.0)
        self._spared[trial_id] = seconds

    def expect_search(self, trial_id: str, seconds: float) -> None:
        """Allow for a search for the worst exact fit, which the trial's test may yet rule out."""
        self._searches[trial_id] = seconds
        self._planned += seconds

    def queue_search(self) -> None:
        self._queued += 1

    def end_search(self, trial_id: str, ran: bool) -> None:
        seconds = self._searches.pop(trial_id)
        if ran:
            self._done, self._searched = self._done + seconds, self._searched + 1
        else:
            self._planned -= seconds
        self._show()

    def shown(self, unplanned: int = 0) -> AbstractContextManager[object]:
        """Return the context of the bar, which allows for about `unplanned` more trials."""
        self._expected = len(self._seconds) + unplanned
        return self._bar

    def begin(self) -> None:
        """Start the clock for the time left, which should not count the start of Ray."""
        self._began = self._began or time.monotonic()
        self._show()

    def advance(self, trial_id: str, share: float) -> None:
        self._done += (share - self._shares[trial_id]) * self._seconds[trial_id]
        self._shares[trial_id] = share
        self._set_spared(trial_id, self._spared[trial_id])
        self._show()

    def finish(self, trial_id: str, unused: float = 0.0) -> None:
        """End a trial that has left the share `unused` of its expected time undone."""
        self._finished += 1
        unused = min(unused, 1 - self._shares[trial_id]) if self._spared[trial_id] else 0.0
        self._planned -= unused * self._seconds[trial_id]
        self._shares[trial_id] += unused
        self.advance(trial_id, 1.0)

    def _show(self) -> None:
        now, count = time.monotonic(), max(self._expected, len(self._seconds))
        planned = self._planned * (count / len(self._seconds) if self._seconds else 1)
        done = self._done / planned if planned > 0 else 1.0
        parts = [f"{self._finished}/{count} done"] if count else []
        if self._queued:
            parts.append(f"{self._searched}/{self._queued} searched for the worst exact fit")
        status = ", ".join(parts)
        if self._began and done >= FIRST_ESTIMATE:
            most = (now - self._began) * max(0, 1 / done - 1)
            least = most * max(0, 1 - self._all_spared / max(self._planned - self._done, 1e-9))
            status += f", {duration_range(least, most)} left"
        self._bar.update(self._task, completed=done, description=status)
        if self._bar.disable and now - self._said >= LINE_SECONDS:
            self._said = now
            self.display.announce(status)
