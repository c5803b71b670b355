"""The commands `list` and `init`: the shipped studies, and a commented study file to edit."""

import textwrap
from pathlib import Path

from rich import box
from rich.table import Column, Table

from study.settings import document
from study.settings.document import Node, flatten
from study.settings.kinds import Choice, FolderName
from study.settings.study_file.keys import all_keys
from study.settings.study_file.study import read_study, shipped
from study.support.display import Display
from study.support.errors import StudyError, suggest

WIDTH = 100  # of a comment
_STARTER = """\
question: Does spare capacity hurt an SSM that trains on short sequences?
teacher:
  family: ssm
  state_dim: 8
  width: 8
data:
  dim: 8
eval:
  length: 100
grid:
  learner.capacity: [6, 8, 9]
  data.train_length: [2, 3]
seeds: 3
"""
_HEADER = """\
# `capacity-study run {file}` trains the trials that have no result yet.
# With --dry-run, it only shows them. `capacity-study settings WORD` finds further keys.
# For completion in an editor, run `capacity-study schema > study.schema.json`, and delete the
# first two characters of the next line.
# # yaml-language-server: $schema=study.schema.json

"""


def print_shipped_studies(display: Display) -> None:
    columns = Column("Study", no_wrap=True), Column("Learners", justify="right"), "Question"
    table = Table(*columns, box=box.SIMPLE_HEAD)
    for name, path in shipped().items():
        study = read_study(path)
        table.add_row(name, f"{'about ' if study.search else ''}{study.size:,}", study.question)
    display.console.print(table)


def write_starter(name: str, display: Display) -> None:
    """Write a study file, from the shipped study of that name if there is one."""
    stem = name[: -len(suffix)] if (suffix := Path(name).suffix) in (".yaml", ".yml") else name
    stem = FolderName().read("NAME", Node(stem, "command line", quoted=True))
    path, source = Path(name if stem != name else f"{stem}.yaml"), shipped().get(stem)
    file = display.quoted(f"./{path}" if stem.startswith("-") else path)
    template = source.read_text("utf-8") if source else _STARTER
    text = _HEADER.format(file=file) + add_comments(template)
    try:
        with path.open("x", encoding="utf-8") as written:
            written.write(text)
    except FileExistsError:
        raise StudyError(f"{path}: already exists; move it, or give another NAME") from None
    except OSError as error:
        raise StudyError(f"{path}: cannot be written: {error.strerror}") from None
    origin = f"the shipped study {stem}" if source else "a small example"
    display.say(f"Wrote {path}, from {origin}. Edit it, and then: capacity-study run {file}")
    if not source and (nearest := suggest(stem, shipped())):
        display.say(f"No shipped study has that name{nearest}")


def add_comments(text: str) -> str:
    """Return a study file with each key explained above the line that first gives it."""
    keys, lines = {key.name: key for key in all_keys()}, text.splitlines()
    first: dict[str, int] = {}
    for name, node in flatten(document.parse(text, "")).items():
        blocks = [flatten(block) for block in node.items()] if name == "grid" else [{name: node}]
        for given, leaf in (item for block in blocks for item in block.items()):
            if given not in keys and given.partition(".")[0] in ("grid", "search"):
                given = given.partition(".")[2].removesuffix(".low")
            if given in keys:
                first.setdefault(given, int(leaf.place.rpartition(":")[2]) - 1)
    for number, line in enumerate(lines):
        if line.startswith("grid:"):
            first = {"grid": number} | first
    written = []
    for number, line in enumerate(lines):
        margin = line[: len(line) - len(line.lstrip())] + "# "
        wrapper = textwrap.TextWrapper(WIDTH, margin, subsequent_indent=f"{margin}  ")
        for key in (keys[name] for name, at in first.items() if at == number):
            choices = f" It takes {key.kind}." if isinstance(key.kind, Choice) else ""
            comment = f"{key.name}: {key.meaning}.{choices}"
            written += wrapper.wrap(comment)
        written.append(line)
    return "\n".join(written) + "\n"
