"""The layout of a figure's panels, titles and legend, at any width.

Lengths are in inches at the usual font. A figure scales them with the font that is in use.
"""

import io
import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, Self

from matplotlib import rc_context, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure

from study.report.figures.common import theme

MARGIN = 0.7  # beside the panels, for the labels of y
LINE = 0.16  # the height of a line of text
CELL_TEXT = 7  # points, at the usual font
_FILE_SETTINGS: tuple[Any, ...] = ("pdf.fonttype", "savefig.dpi", "savefig.bbox")


class PanelFigure(Figure):
    """A grid of panels, each of the given size unless the theme sets the figure's width.

    Columns that would be narrower than `narrowest`, or more than `most_across`, go on below the
    others: below their own row if `by_row`, and otherwise below all rows.
    """

    def __init__(
        self,
        shape: tuple[int, int],  # rows and columns
        size: tuple[float, float],  # a panel's width and height
        narrowest: float = 1.5,
        most_across: float = math.inf,
        by_row: bool = False,
        extra_margin: float = 0,  # for long names along y
        **shared: Any,
    ) -> None:
        (rows, columns), (width, height) = shape, size
        page = (inches := theme.page_width()) and inches / theme.scale()
        fitting = max(1, int((page - MARGIN) / narrowest)) if page else columns
        bands = math.ceil(columns / min(fitting, most_across))
        across = math.ceil(columns / bands)
        self.width = page or max(6.5, across * width + 1)
        room = (self.width - MARGIN) / across
        if page and not by_row:  # A narrower panel is also lower.
            height = min(height, max(1.7, 0.7 * room))
        self.rows = rows * bands
        self.height = self.rows * height + 1.2
        size = inches or self.width * theme.scale(), self.height * theme.scale()
        super().__init__(size, layout="constrained")
        self.panel_width, self.panel_height = room - extra_margin / across, height
        self._file_settings = {key: rcParams[key] for key in _FILE_SETTINGS}
        placed: Any = self.subplots(self.rows, across, squeeze=False, **shared)
        if not by_row:
            placed = placed.reshape(bands, rows, across).swapaxes(0, 1)
        placed = placed.reshape(rows, -1)
        for spare in placed[:, columns:].flat:
            spare.remove()
        self.grid = placed[:, :columns]
        self.panels: list[Axes] = list(self.grid.flat)
        for ax in self.grid[-1]:
            ax.tick_params(labelbottom=True)

    def grow(self, inches: float) -> None:
        self.set_figheight(self.get_figheight() + inches * theme.scale())
        self.height += inches

    def grow_for_ticks(self, ax: Axes) -> None:
        """Make room in every row for labels along x that are turned as those of `ax` are."""
        if turned := [label for label in ax.get_xticklabels() if label.get_rotation()]:
            longest = longest_line(label.get_text() for label in turned)
            depth = 0.07 * longest * math.sin(math.radians(turned[0].get_rotation()))
            self.grow(self.rows * depth)

    def title_panels(self, axes: Iterable[Axes], titles: Iterable[str], size: float = 9) -> None:
        room = (self.panel_width - 0.1) * theme.FONT / size / enlargement(size)
        texts = [wrap(title, room) for title in titles]
        for ax, text in zip(axes, texts, strict=True):
            ax.set_title(text, None if size == theme.FONT else {"fontsize": _font_size(size)})
        self.grow(self.rows * LINE * max(text.count("\n") for text in texts))

    def label_panels(self, axes: Iterable[Axes], x: str = "", y: str = "") -> None:
        """Label x on each of these panels, and y on those that start a row."""
        for ax in axes:
            if x:
                ax.set_xlabel(wrap(x, self.panel_width))
            if y and (place := ax.get_subplotspec()) and place.is_first_col():
                ax.set_ylabel(wrap(y, self.panel_height - 0.2))

    def add_title(self, text: str) -> None:
        if text:
            self.suptitle(lines := wrap(text, self.width - 0.4))
            self.grow(LINE * lines.count("\n"))

    def labelled_lines(self) -> list[Artist]:
        """Return one line for each label that was given to a line in any panel."""
        lines = (line for ax in self.panels for line in ax.get_legend_handles_labels()[0])
        return list({line.get_label(): line for line in lines}.values())

    def add_legend(self, entries: Sequence[Artist]) -> None:
        texts = [wrap(str(entry.get_label()), min(3, self.width - 0.8)) for entry in entries]
        fitting = max(1, int(self.width / (0.5 + longest_line(texts) * 0.068)))
        rows = math.ceil(len(texts) / fitting)
        self.grow(0.2 * (rows - 1) + LINE * sum(text.count("\n") for text in texts) / fitting)
        self.legend(entries, texts, loc="outside lower center", ncols=math.ceil(len(texts) / rows))

    def add_colour_bar(self, colours: ScalarMappable, label: str) -> Colorbar:
        """Add a colour bar beside the panels, or below them in a low or narrow figure."""
        if theme.page_width() is None and self.rows * self.panel_height >= 2:
            shrink, aspect = min(1, 4 / self.height), min(25, 4 * self.height)
            place: dict[str, Any] = {"aspect": aspect, "pad": 0.015}
        else:
            self.grow(0.6)
            shrink = min(0.9, 4.5 / self.width)
            place = {"location": "bottom", "aspect": 35, "pad": 0.1 / self.height}
        return self.colorbar(colours, ax=self.panels, shrink=shrink, label=label, **place)

    def with_caption(self, heading: str, caption: str) -> Self:
        """Attach the text that the page puts above and below the figure."""
        self.heading, self.caption = heading, caption
        return self

    def savefig(self, *arguments: Any, **options: Any) -> None:
        """Save the figure under the theme that it was drawn in, even if that has ended."""
        with rc_context(self._file_settings):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", dpi="figure")
        return picture.getvalue()


def titled_panels(titles: list[str], x: str = "", y: str = "", **options: Any) -> PanelFigure:
    """Return a labelled panel for each title, at most four to a row, with shared scales."""
    size, options = (2.5, 2.6 if len(titles) <= 8 else 2.1), {"sharex": True} | options
    figure = PanelFigure((1, len(titles)), size, most_across=4, sharey=True, **options)
    figure.title_panels(figure.panels, titles)
    figure.label_panels(figure.panels, x, y)
    return figure


def wrap(text: str, inches: float) -> str:
    """Wrap text to a width, keeping its line breaks, and each short value beside its name."""
    width = max(10, int(inches * 13))

    def protect_spaces(match: re.Match[str]) -> str:
        return match[0].replace(" ", "\0") if len(match[0]) <= width else match[0]

    protected = re.sub(r"\S+(?: = \S{1,4}\b| T\b)+\S*", protect_spaces, text)
    lines = (textwrap.fill(line, width) for line in protected.split("\n"))
    return "\n".join(lines).replace("\0", " ")


def longest_line(texts: Iterable[str]) -> int:
    return max(len(line) for text in texts for line in text.split("\n"))


def _font_size(size: float) -> float:
    """Scale a size from the usual font to the one in use, keeping it large enough to read."""
    return max(size * theme.scale(), min(theme.SMALLEST, theme.FONT * theme.scale()))


def enlargement(size: float = CELL_TEXT) -> float:
    """Return the factor by which text of this size takes more room than at the usual font."""
    return _font_size(size) / (size * theme.scale())


def set_up_cells(ax: Axes, columns: int, rows: int) -> None:
    """Make a panel a bare grid of cells, whose centres are at whole numbers."""
    ax.set(xlim=(-0.5, columns - 0.5), ylim=(-0.5, rows - 0.5))
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    ax.grid(False)


def write_in_cell(ax: Axes, x: float, y: float, text: str, **style: Any) -> None:
    size, centre = _font_size(CELL_TEXT), "center" if "\n" in text else "center_baseline"
    ax.text(x, y, text, ha="center", va=centre, size=size, in_layout=False, **style)


def name_ticks(ax: Axes, names: list[str], inches_each: float) -> None:
    """Put names at 0, 1, ... along x. Names that would touch are turned, and if need be thinned."""
    turned: dict[str, Any] = {"ha": "right", "va": "center", "rotation_mode": "anchor"}
    names = [wrap(name, 2) for name in names]
    lines = 1 + max(name.count("\n") for name in names)
    turned["rotation"] = 40 if inches_each > 1.7 * LINE * lines else 90
    crowded = max(map(len, names)) * 0.075 + 0.04 > inches_each
    stride = math.ceil(0.85 * LINE * lines / inches_each) if crowded else 1
    ax.set_xticks(range(len(names))[::stride], names[::stride], **(turned if crowded else {}))
