"""Writing to the terminal, or to a job's log."""

import shlex
from datetime import timedelta

from rich.console import Console


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Display:
    def __init__(self, quiet: bool = False) -> None:
        # Without markup or emoji, so that users' text stays text.
        self.console = Console(quiet=quiet, markup=False, emoji=False, highlight=False)
        self.errors = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._warned: set[str] = set()

    def say(self, text: str = "") -> None:
        self.console.print(text, soft_wrap=True)

    def paragraph(self, text: str) -> None:
        """Print a text, broken between words on a terminal and left on one line in a file."""
        self.console.print(text, soft_wrap=not self.console.is_terminal)

    def announce(self, text: str) -> None:
        """Say how the study stands. On a cluster, `status` quotes the latest of these lines."""
        self.paragraph(text)

    def say_interrupted(self) -> None:
        self.warn("interrupted; finished trials are kept, and the same command resumes")

    @staticmethod
    def quoted(argument: object) -> str:
        """Quote an argument of a command that the user may paste."""
        return shlex.quote(str(argument))

    def warn(self, text: str) -> None:
        """Show a warning once, however many trials give it."""
        if text not in self._warned:
            self._warned.add(text)
            self.errors.print(f"warning: {text}", style="yellow", soft_wrap=True)


def duration_range(least: float, most: float) -> str:
    """Return two durations, or one if they read the same."""
    return " to ".join(dict.fromkeys(map(duration, (least, most))))
