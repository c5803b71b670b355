"""The `settings` command: the keys of a study file, for the terminal and for the docs."""

from rich import box
from rich.table import Table

from study.results.by_trial.columns import MEASURES
from study.settings.study_file.keys import SECTIONS, Key, all_keys, matching
from study.support.display import Display
from study.support.errors import StudyError, suggest

_PAGE = """\
# Settings

These are all the keys of [a study file](studies.md#a-study-file). `capacity-study settings WORD`
searches them, and also says where each applies. This page is the output of
`capacity-study settings --markdown`.

[The method](method.md) has the equations. The `train` keys follow [the recipe](studies.md#recipes).
[Token tasks](tokens.md#defaults), [data sets](data-sets.md) and [other tasks](tasks.md) have some
defaults of their own.
"""
_FOLLOWS = "Each of these exists under `teacher` and `learner`. A learner follows its teacher.\n"


def print_settings(word: str | None, display: Display) -> None:
    if word is None:
        table = Table("Key", "Meaning [default]", box=box.SIMPLE_HEAD, show_edge=False)
        table.columns[0].no_wrap = True
        for key in all_keys():
            table.add_row(key.name, f"{key.meaning} [{key.default}]")
        display.console.print(table)
        display.say("\n`capacity-study settings WORD` searches, and tells more of each key.")
        return
    if not (found := matching(word)):
        if word in MEASURES:
            raise StudyError(
                f"{word} is a measurement, and so a column of results.csv, not a setting"
            )
        hint = suggest(word, [key.name for key in all_keys()]) or "; `settings` lists them all"
        raise StudyError(f"no setting has {word!r} in its name, meaning or values{hint}")
    for key in found:
        display.say(key.name)
        display.paragraph(f"{key.told}\n")


def markdown() -> str:
    """A key that both models have gets one row."""
    keys = {key.name: key for key in all_keys()}
    lines = [_PAGE]
    for section in SECTIONS:
        listed = [key for key in keys.values() if key.section == section]
        if section == "teacher":
            shared = [key for key in listed if _twin(key, keys)]
            lines += _table("Both models", shared, keys)
            lines.append(_FOLLOWS)
        own = [key for key in listed if not _twin(key, keys)]
        lines += _table(f"`{section}`" if section else "The study", own, keys)
    return "\n".join(lines).rstrip() + "\n"


def _twin(key: Key, keys: dict[str, Key]) -> Key | None:
    other = {"teacher": "learner", "learner": "teacher"}.get(key.section)
    return keys.get(f"{other}.{key.name.partition('.')[2]}")


def _table(heading: str, listed: list[Key], keys: dict[str, Key]) -> list[str]:
    rows = []
    for key in listed:
        name, default, kind, twin = key.name, key.default, key.kind, _twin(key, keys)
        if twin:
            name, kind = name.partition(".")[2], twin.kind
            if not twin.default.startswith("the teacher's") and twin.default != default:
                default += f"; for a learner, {twin.default}"
        values = str(kind or "").removeprefix("one of ")
        rows.append(f"| `{name}` | {default} | {key.meaning} | {values} |")
    return [
        f"## {heading}\n",
        "| Key | Default | Meaning | Values |",
        "|---|---|---|---|",
        *rows,
        "",
    ]
