"""Expanding blocks of values into checked cells."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from study.errors import StudyError, suggest
from study.settings import footprint
from study.settings.catalog import Settings
from study.settings.document import Node
from study.settings.resolve import Impossible, check, resolve
from study.settings.schema import SETTINGS, Setting
from study.settings.trials import digest

MAX_TRIALS = 100_000


class Given(NamedTuple):
    value: Any
    place: str


Block = dict[str, list[Given]]  # its cells are the product of its lists


@dataclass(frozen=True)
class Cell:
    given: Settings  # kept so that a search can change a value and resolve the rest again
    settings: Settings


def setting_named(key: str, node: Node, others: tuple[str, ...] = ()) -> Setting:
    if key not in SETTINGS:
        raise node.error(key[:100], f"unknown key{suggest(key, [*SETTINGS, *others])}")
    return SETTINGS[key]


def read_axis(key: str, node: Node) -> list[Given]:
    setting = setting_named(key, node)
    if not node.items():
        raise node.error(key, "an axis needs at least one value")
    values = {setting.read(item): item.place for item in node.items()}
    return [Given(value, place) for value, place in values.items()]


def make_cell(point: dict[str, Given], source: str, memory_gb: float) -> Cell:
    given = {key: item.value for key, item in point.items()}
    try:
        settings = resolve(given)
        check(settings)
        if (needed := footprint.gigabytes(settings)) > memory_gb:
            raise Impossible(
                f"a trial would need about {needed:,.0f} GB, above the limit of {memory_gb:g}; "
                "lower its sizes, lengths or batch, or raise the limit",
                "resources.memory_gb",
            )
    except Impossible as error:
        key = next((key for key in error.keys if key in point), error.keys[0])
        place = point[key].place if key in point else source
        raise StudyError(f"{place}: {key}: {error}") from None
    return Cell(given, settings)


def expand(blocks: list[Block], seeds: int, source: str, memory_gb: float) -> list[Cell]:
    """The union of the blocks' cells. Cells that differ only in keys that cannot apply are one."""
    trials = seeds * sum(math.prod(map(len, block.values())) for block in blocks)
    if trials > MAX_TRIALS:
        count = f"{trials:,}" if trials < 1e15 else "over 1e15"
        raise StudyError(f"{source}: grid: {count} trials, above the limit of {MAX_TRIALS:,}")
    for block in blocks:  # A block's largest cell first, so that an oversized one is found at once.
        make_cell(
            {key: max(axis, key=_magnitude) for key, axis in block.items()}, source, memory_gb
        )
    cells: dict[str, Cell] = {}
    for point in itertools.chain.from_iterable(map(_points, blocks)):
        cell = make_cell(point, source, memory_gb)
        cells.setdefault(digest(cell.settings), cell)
    return list(cells.values())


def _points(block: Block) -> Iterator[dict[str, Given]]:
    return (dict(zip(block, values, strict=True)) for values in itertools.product(*block.values()))


def _magnitude(item: Given) -> float:
    return item.value if isinstance(item.value, int | float) else 0


def idle_keys(blocks: list[Block], cells: list[Cell]) -> dict[str, StudyError]:
    """The keys that were given but apply to no cell, each with its refusal."""
    applied = {key for cell in cells for key in cell.given if key in cell.settings}
    return {
        key: StudyError(f"{axis[0].place}: {key}: applies only {SETTINGS[key].when.text}")
        for block in blocks
        for key, axis in block.items()
        if key not in applied
    }
