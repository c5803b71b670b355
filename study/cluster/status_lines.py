"""How a job tells `status` how its study stands.

The Jobs API carries nothing back but a log, so the job marks the lines that `status` may quote.
This module imports nothing, as a job uses it before it knows which libraries the head has.
"""

MARK = "[status] "


def marked(line: str) -> str:
    return MARK + line


def unmarked(line: str) -> str:
    return line.removeprefix(MARK)


def latest(log: str) -> str:
    """The last line that the job marked, or nothing."""
    return next((unmarked(x) for x in reversed(log.splitlines()) if x.startswith(MARK)), "")
