"""Laying out a figure's panels, titles and legend, at any width.

Lengths are in inches at the usual font. A sheet scales them with the font that is in use.
"""

import io
import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib import rc_context, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure

from study.report.figures import theme

MARGIN = 0.7  # beside the panels, for the labels of y
LINE = 0.16  # the height of a line of text
CELL_TEXT = 7  # points, at the usual font
_SAVING: tuple[Any, ...] = ("pdf.fonttype", "savefig.dpi", "savefig.bbox")


class Sheet(Figure):
    """A figure that knows how much room its panels have, and shows itself in a notebook."""

    panel_width: float
    panel_height: float
    rows: int
    across: int
    saving: dict[Any, Any]  # the settings for files that held when it was drawn

    @property
    def width(self) -> float:
        return self.get_figwidth() / theme.scale()

    @property
    def height(self) -> float:
        return self.get_figheight() / theme.scale()

    def grow(self, inches: float) -> None:
        self.set_figheight(self.get_figheight() + inches * theme.scale())

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with rc_context(self.saving):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", dpi="figure")
        return picture.getvalue()


@dataclass(frozen=True)
class Plate:
    """A figure, with the name of its files and what the report says of it."""

    name: str
    heading: str
    caption: str
    figure: Sheet


def panels(
    rows: int,
    columns: int,
    width: float,
    height: float,
    *,
    narrowest: float = 1.5,
    abreast: int | None = None,
    by_row: bool = False,
    **shared: Any,
) -> tuple[Sheet, Any]:
    """A grid of panels, each of that size unless the page has a width.

    Columns that would be narrower than `narrowest`, or more than `abreast`, go on below the others:
    below their own row if `by_row`, and otherwise below all rows.
    """
    page = (inches := theme.page_width()) and inches / theme.scale()
    fitting = max(1, int((page - MARGIN) / narrowest)) if page else columns
    bands = math.ceil(columns / min(fitting, abreast or columns))
    across = math.ceil(columns / bands)
    total = page or max(6.5, across * width + 1)
    room = (total - MARGIN) / across
    if page and not by_row:  # A narrower panel is also lower.
        height = min(height, max(1.7, 0.7 * room))
    size = total * theme.scale(), (rows * bands * height + 1.2) * theme.scale()
    sheet = Sheet((inches or size[0], size[1]), layout="constrained")
    sheet.panel_width, sheet.panel_height = room, height
    sheet.rows, sheet.across = rows * bands, across
    sheet.saving = {key: rcParams[key] for key in _SAVING}
    placed = sheet.subplots(rows * bands, across, squeeze=False, **shared)
    order = (rows, bands, across) if by_row else (bands, rows, across)
    grid = placed.reshape(order).transpose((0, 1, 2) if by_row else (1, 0, 2)).reshape(rows, -1)
    for spare in grid[:, columns:].flat:
        spare.remove()
    for ax in grid[-1, :columns]:
        ax.tick_params(labelbottom=True)
    return sheet, grid[:, :columns]


def wrapped_panels(count: int, sharex: bool = True) -> tuple[Sheet, list[Axes]]:
    """At most four to a row, with the y scale shared."""
    height = 2.6 if count <= 8 else 2.1
    sheet, (axes,) = panels(1, count, 2.5, height, abreast=4, sharex=sharex, sharey=True)
    return sheet, list(axes)


def wrap(text: str, inches: float) -> str:
    """It keeps the line breaks that the text has, and does not part a short value from its name."""
    width = max(10, int(inches * 13))

    def glue(match: re.Match[str]) -> str:
        return match[0].replace(" ", "\0") if len(match[0]) <= width else match[0]

    glued = re.sub(r"\S+(?: = \S{1,4}\b| T\b)+\S*", glue, text)
    lines = (textwrap.fill(line, width) for line in glued.split("\n"))
    return "\n".join(lines).replace("\0", " ")


def points(size: float) -> float:
    """A font size for the usual font, under the one in use. It stays large enough to read."""
    return max(size * theme.scale(), min(theme.SMALLEST, theme.FONT * theme.scale()))


def enlarged(size: float) -> float:
    """Return the factor by which text of this size takes more room than at the usual font."""
    return points(size) / (size * theme.scale())


def write(ax: Axes, x: float, y: float, text: str, **more: Any) -> None:
    """Write in the middle of a cell of a grid."""
    size = points(CELL_TEXT)
    ax.text(x, y, text, ha="center", va="center_baseline", size=size, in_layout=False, **more)


def title_panels(
    sheet: Sheet, axes: Iterable[Axes], titles: Iterable[str], size: float = 9
) -> None:
    room = (sheet.panel_width - 0.1) * theme.FONT / size / enlarged(size)
    texts = [wrap(title, room) for title in titles]
    for ax, text in zip(axes, texts, strict=True):
        ax.set_title(text, None if size == theme.FONT else {"fontsize": points(size)})
    sheet.grow(sheet.rows * LINE * max((text.count("\n") for text in texts), default=0))


def label_panels(sheet: Sheet, axes: Iterable[Axes], x: str = "", y: str = "") -> None:
    """Only the first panel of each row gets `y`."""
    for ax in axes:
        if x:
            ax.set_xlabel(wrap(x, sheet.panel_width))
        if y and (place := ax.get_subplotspec()) and place.is_first_col():
            ax.set_ylabel(wrap(y, sheet.panel_height - 0.2))


def set_title(sheet: Sheet, text: str) -> None:
    if text:
        sheet.suptitle(lines := wrap(text, sheet.width - 0.4))
        sheet.grow(LINE * lines.count("\n"))


def add_legend(sheet: Sheet, entries: Sequence[Artist]) -> None:
    labels = [wrap(str(entry.get_label()), min(3, sheet.width - 0.8)) for entry in entries]
    longest = max(len(line) for text in labels for line in text.split("\n"))
    fitting = max(1, int(sheet.width / (0.5 + longest * 0.068)))
    rows = math.ceil(len(entries) / fitting)
    sheet.grow(0.2 * (rows - 1) + LINE * sum(text.count("\n") for text in labels) / fitting)
    sheet.legend(entries, labels, loc="outside lower center", ncols=math.ceil(len(entries) / rows))


def add_colour_bar(sheet: Sheet, axes: list[Axes], colours: ScalarMappable, label: str) -> Colorbar:
    """It lies below the panels where the figure is too low or too narrow to have it beside them."""
    if theme.page_width() is None and sheet.rows * sheet.panel_height >= 2:
        shrink, aspect = min(1, 4 / sheet.height), min(25, 4 * sheet.height)
        return sheet.colorbar(
            colours, ax=axes, shrink=shrink, aspect=aspect, pad=0.015, label=label
        )
    sheet.grow(0.6)
    shrink, pad = min(0.9, 4.5 / sheet.width), 0.1 / sheet.height
    return sheet.colorbar(
        colours, ax=axes, location="bottom", shrink=shrink, aspect=35, pad=pad, label=label
    )


def depth_of_ticks(ax: Axes) -> float:
    """The height that turned labels along x take, beyond that of a line."""
    turned = [label for label in ax.get_xticklabels() if label.get_rotation()]
    longest = max((len(x) for label in turned for x in label.get_text().split("\n")), default=0)
    return 0.07 * longest * math.sin(math.radians(turned[0].get_rotation())) if turned else 0


def name_ticks(ax: Axes, names: list[str], inches_each: float) -> None:
    """At 0, 1, ... along x. Names that would touch are turned, and if need be thinned."""
    turned: dict[str, Any] = {"ha": "right", "va": "center", "rotation_mode": "anchor"}
    names = [wrap(name, 2) for name in names]
    lines = 1 + max(name.count("\n") for name in names)
    turned["rotation"] = 40 if inches_each > 1.7 * LINE * lines else 90
    crowded = max(map(len, names)) * 0.075 + 0.04 > inches_each
    stride = math.ceil(0.85 * LINE * lines / inches_each) if crowded else 1
    ax.set_xticks(range(len(names))[::stride], names[::stride], **(turned if crowded else {}))
