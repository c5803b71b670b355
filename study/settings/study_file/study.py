"""A study: its file and its overrides, read and checked."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from study.settings import document
from study.settings.datasets.files import read_data_sets
from study.settings.document import Node, flatten, on_spaces
from study.settings.dotted import typed
from study.settings.kinds import FolderName, Integer, Text, shown
from study.settings.schema import MAX_SEED
from study.settings.study_file.concealment import concealed, hidden_values, scrubbed, stored_text
from study.settings.study_file.grid import (
    CAPACITY,
    MAX_TRIALS,
    TIED,
    Block,
    Context,
    Given,
    GridPoint,
    expand,
    idle_keys,
    read_attachments,
    read_axis,
    setting_named,
)
from study.settings.study_file.resources import RESOURCE_KINDS, Resources
from study.settings.study_file.search import Search, check_objectives, read_search
from study.settings.trials import controls
from study.settings.user_files.attachments import Attachment, check_size, declare, needing
from study.support.errors import StudyError, suggest
from study.support.imports import ROOT
from study.support.paths import typed_path

Source = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Sequence[str] | Mapping[str, Any]

SHIPPED = ROOT / "search_spaces"
DEFAULT_SEEDS = 3
_SECTIONS = ("teacher", "learner", "data", "train", "eval", "grid", "resources", "search")
_OPTIONS = ("name", "question", "seeds", "files", *RESOURCE_KINDS)
_QUOTE = "a shell cuts an override at a space, so put it in quotes, as 'learner.width=[8, 16]'"


@dataclass(frozen=True)
class Study:
    name: str
    question: str
    cells: list[GridPoint]
    seeds: list[int]
    resources: Resources
    context: Context
    search: Search | None = None
    text: str = ""  # of its file, or of what stood for one, without secrets or absolute paths
    overrides: list[str] = field(default_factory=list)  # as on the command line

    @property
    def size(self) -> int:
        """Its trials. For a search, about as many as it will need."""
        cells = [cell.settings for cell in self.cells]
        mapped, controlled = (len(x) * len(self.seeds) for x in (cells, controls(cells)))
        if (search := self.search) is None:
            return mapped + controlled
        if search.mode == "frontier":
            shared = "data.train_length" in search.space  # Every T has the same control.
            return mapped * search.budget + controlled * (1 if shared else search.budget)
        finalists = 1 if len(search.objectives) == 1 else max(1, search.budget // 4)
        return len(cells) * search.budget * search.seeds + finalists * (mapped + controlled)

    @property
    def axes(self) -> list[str]:
        """The keys that were given different values in different cells."""
        keys = dict.fromkeys(key for cell in self.cells for key in cell.given)
        return [key for key in keys if len({typed(c.given.get(key)) for c in self.cells}) > 1]


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}


def read_study(source: Source, overrides: Overrides = ()) -> Study:
    """`source` is a path, a shipped study's name, or what a study file would hold."""
    if isinstance(source, Mapping):
        origin, stem, root = "study", "study", document.from_python(source, "study")
        base, text = Path(), document.to_text(root) + "\n"
    else:
        path = _locate(source)
        base, text = path.parent, document.text_of(path)
        origin, stem, root = str(path), path.stem, document.parse(text, str(path))
    root, as_typed = concealed(root, base), root
    text = stored_text(text, as_typed, root, base)
    written = {
        key: node
        for key, node in flatten(root).items()
        if not key.startswith(("x-", "_"))  # places to define anchors
        and not (key in _SECTIONS and node.is_null)
    }
    changes = {k: concealed(x, Path(), f".{k}") for k, x in _read_overrides(overrides).items()}
    typed_out = [f"{key}={scrubbed(_as_override(x), Path())}" for key, x in changes.items()]
    searching = _take_search(written, changes)
    options = {key: node for key, node in (written | changes).items() if key in _OPTIONS}
    name = FolderName().read("name", options.get("name", Node(stem, origin, quoted=True)))
    question = Text().read("question", options["question"]) if "question" in options else ""
    seeds = _read_seeds(options.get("seeds", Node(str(DEFAULT_SEEDS), origin)))
    resources = Resources(
        **{
            key.removeprefix("resources."): kind.read(key, options[key])
            for key, kind in RESOURCE_KINDS.items()
            if key in options and not options[key].is_null
        }
    )
    as_written = _read_blocks(written)
    replaced = _read_replacements(changes)
    displaced = TIED if CAPACITY in replaced else ()
    blocks = [{k: b[k] for k in b if k not in displaced} | replaced for b in as_written]
    search, extremes = read_search(searching) if searching else (None, {})
    # A path typed as an override starts where the user is. Those of a file start at the file.
    kept = [{key: axis for key, axis in b.items() if key not in replaced} for b in as_written]
    attachments = read_attachments([*kept, extremes], base) | read_attachments([replaced], Path())
    attachments |= read_data_sets(
        [block | extremes for block in blocks], lambda key: Path() if key in replaced else base
    )
    if "files" in options and not options["files"].is_null:
        start = Path() if "files" in changes else base
        attachments = _with_files(attachments, options["files"], start, base)
    values = hidden_values([*blocks, extremes])
    attachments = {k: replace(a, values=values) if a.module else a for k, a in attachments.items()}
    _check_attached_size(attachments, origin)
    lengths = {T.value for block in (*blocks, extremes) for T in block.get("data.train_length", ())}
    context = Context(
        origin, resources.memory_gb, attachments, max(lengths) if len(lengths) > 1 else 0
    )

    def cells_of(blocks: list[Block]) -> list[GridPoint]:
        return expand(blocks, len(seeds), context)

    for key in extremes.keys() & set(replaced).union(*_grids(written)):
        where = "the overrides" if key in replaced else "grid"
        raise StudyError(f"{extremes[key][0].place}: search.{key}: is in both {where} and search")
    # Each searched setting is tried at its extremes, with the others at their first value.
    firsts = {key: axis[:1] for key, axis in extremes.items()}
    tried = [
        block | firsts | {key: extremes[key]} for key in extremes for block in blocks
    ] or blocks
    idle = idle_keys(tried, cells := cells_of(tried), extremes)
    if search:
        cells = cells_of(blocks if search.mode == "tune" else [block | firsts for block in blocks])
    if idle and replaced:
        # A key of the file is not at fault if only an override took its purpose away.
        # The file alone may not expand: it may be incomplete, or name code that was never read
        # because an override replaced it (the KeyError). Then every idle key is refused.
        with suppress(StudyError, KeyError):
            faulty = idle_keys(as_written, cells_of(as_written)).keys() | replaced.keys()
            idle = {key: error for key, error in idle.items() if key in faulty}
    if idle:
        raise next(iter(idle.values()))
    if search:
        check_objectives(search, [cell.settings for cell in cells], origin)
    study = Study(name, question, cells, seeds, resources, context, search, text, typed_out)
    if study.size > MAX_TRIALS:
        counted = "search" if search else "grid and its controls"
        raise StudyError(
            f"{origin}: {counted}: {study.size:,} trials, above the limit of {MAX_TRIALS:,}"
        )
    return study


def _with_files(
    found: dict[str, Attachment], node: Node, start: Path, study_folder: Path
) -> dict[str, Attachment]:
    names = [Text().read("files", item) for item in node.items()]
    try:
        return needing(declare(names, start, study_folder), found) if names else found
    except ValueError as error:
        raise node.error("files", str(error)) from None


def _check_attached_size(attachments: dict[str, Attachment], origin: str) -> None:
    declared = [file.content for found in attachments.values() for file in found.declared]
    try:
        check_size([*declared, *(found.content for found in attachments.values())])
    except ValueError as error:
        raise StudyError(f"{origin}: {error}") from None


def _take_search(written: dict[str, Node], changes: dict[str, Node]) -> dict[str, Node]:
    """Removes the keys under `search` from both. An override of null drops what it names."""
    given, changed = (
        {
            key.removeprefix("search."): keys.pop(key)
            for key in list(keys)
            if key.startswith("search.")
        }
        for keys in (written, changes)
    )
    if "search" in changes and changes["search"].is_null:
        del changes["search"]
        return changed
    # Choices replace a range, and a range replaces choices.
    parents = {key.rpartition(".")[0] for key in changed}
    kept = {
        key: node
        for key, node in given.items()
        if key not in parents and key not in changed and key.rpartition(".")[0] not in changed
    }
    return kept | {key: node for key, node in changed.items() if not node.is_null}


def _grids(written: dict[str, Node]) -> list[dict[str, Node]]:
    axes = {key.removeprefix("grid."): n for key, n in written.items() if key.startswith("grid.")}
    if "grid" in written and axes:
        raise written["grid"].error("grid", "given both as a list of blocks and by dotted keys")
    return (
        [flatten(item) for item in written["grid"].items()] or [{}] if "grid" in written else [axes]
    )


def _locate(source: str | os.PathLike[str]) -> Path:
    path, name = typed_path(source), os.fspath(source)
    if os.path.isfile(path):
        return path
    if name in shipped():
        return shipped()[name]
    hint = on_spaces(name) or suggest(path.stem, shipped())
    raise StudyError(f"{name}: no such file or shipped study{hint}")


def _read_overrides(overrides: Overrides) -> dict[str, Node]:
    if isinstance(overrides, Mapping):
        return flatten(document.from_python(overrides, "overrides"))
    place = "command line"
    nodes: dict[str, Node] = {}
    for override in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not equals:
            raise StudyError(f"{place}: {shown(override)}: expected key=value; {_QUOTE}")
        if key in nodes:
            raise nodes[key].error(key, "duplicate key")
        structured = text.startswith(("[", "{")) and key not in ("name", "question")
        nodes[key] = _parse_override(override, text, place) if structured else Node(text, place)
    return flatten(Node(nodes, place))


def _as_override(node: Node) -> str:
    return node.value if isinstance(node.value, str) else document.to_text(node)


def _parse_override(override: str, text: str, place: str) -> Node:
    try:
        return document.parse(text, place, numbered=False)
    except StudyError:
        if sum(map(text.count, "[{")) > sum(map(text.count, "]}")):
            raise StudyError(
                f"{place}: {shown(override)}: a bracket is not closed; {_QUOTE}"
            ) from None
        raise


def _read_seeds(node: Node) -> list[int]:
    if not isinstance(node.value, list):
        return list(range(Integer(1, MAX_TRIALS).read("seeds", node)))
    seeds = [Integer(0, MAX_SEED).read("seeds", item) for item in node.value]
    if not seeds or len(set(seeds)) < len(seeds):
        raise node.error("seeds", "a list of seeds needs at least one, and none twice")
    return seeds


def _read_blocks(written: dict[str, Node]) -> list[Block]:
    """Each block of the grid, laid over the settings outside the grid."""
    base: Block = {}
    for key, node in written.items():
        if key.partition(".")[0] == "grid" or key in _OPTIONS:
            continue
        if key in _SECTIONS:
            raise node.error(key, "expected keys and values under it, such as {family: ssm}")
        setting = setting_named(key, node, (*_OPTIONS, "grid", "search"))
        base[key] = [Given(setting.read(node), node.place)]
    return [base | {key: read_axis(key, grid[key]) for key in grid} for grid in _grids(written)]


def _read_replacements(changes: dict[str, Node]) -> Block:
    """An override replaces its key in every block, by one value or by an axis."""
    replaced = {}
    for key, node in changes.items():
        if key not in _OPTIONS:
            name = setting_named(key.removeprefix("grid."), node, _OPTIONS).key
            replaced[name] = read_axis(name, node)
    return replaced
