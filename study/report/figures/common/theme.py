"""The width and the matplotlib style in which figures are drawn."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib import font_manager, rcParams, rcParamsDefault
from matplotlib.rcsetup import cycler

from study.support.errors import StudyError, suggest
from study.support.privacy.secrets import one_line

WIDTHS = {"column": 3.25, "page": 6.75}  # inches, as in a paper of two columns
NARROWEST, WIDEST = 2.5, 40.0
FONT = 9  # points. Sizes in the code of the figures are for this font, and scale with another.
SMALLEST = 7  # points, for any text, unless a style sets a smaller font
_OKABE_ITO = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
RC: dict[Any, Any] = {
    "font.size": FONT,
    "axes.titlesize": "medium",
    "figure.titlesize": "medium",
    "figure.labelsize": "medium",
    "axes.prop_cycle": cycler(color=_OKABE_ITO),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.4,
    "hatch.linewidth": 0.4,
    "pdf.fonttype": 42,  # TrueType, which publishers ask for
    "savefig.dpi": 150,
}
# No style may change these. A $ in a user's text is a $, and a file has the width that was asked.
_FIXED: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "savefig.bbox": None,
}
_SIZES: tuple[Any, ...] = (
    *("font.size", "axes.titlesize", "axes.labelsize", "xtick.labelsize", "ytick.labelsize"),
    *("legend.fontsize", "figure.titlesize", "figure.labelsize"),
)
_NOT_STYLE = ("webagg", "date", "figure.max_open", "figure.raise_window", "savefig.directory")
_LEAST_ROOM = 2.9  # inches that a figure needs at the usual font. Larger text is made to fit.
_FALLBACK = "DejaVu Sans"  # It comes with matplotlib, and has the superscripts of the scales.
_width: ContextVar[float | None] = ContextVar("width", default=None)


def scale() -> float:
    """Return the size of the largest font in use, as a multiple of `FONT`."""
    sizes = (font_manager.FontProperties(size=rcParams[key]).get_size() for key in _SIZES)
    return max(sizes) / FONT


def page_width() -> float | None:
    """Return the figures' width in inches, or None if each takes the width that it needs."""
    return _width.get()


def current_style() -> dict[Any, Any]:
    """Return the style settings in which matplotlib differs from its defaults."""
    drawing = (key for key in rcParams if "." in key and not key.startswith(_NOT_STYLE))
    return {key: rcParams[key] for key in drawing if rcParams[key] != rcParamsDefault[key]}


@dataclass(frozen=True)
class Theme:
    width: str | float | None = None  # a name in `WIDTHS`, or inches
    style: Any = None  # whatever `matplotlib.style.use` takes

    @property
    def inches(self) -> float | None:
        if self.width is None:
            return None
        try:
            inches = WIDTHS.get(str(self.width).lower()) or float(self.width)
        except (TypeError, ValueError):
            inches = 0
        if not NARROWEST <= inches <= WIDEST:
            expected = f"column, page, or inches from {NARROWEST:g} to {WIDEST:g}"
            raise StudyError(f"width: expected {expected}, not {self.width!r}")
        return inches

    def check(self) -> None:
        """Raise `StudyError` for a width or a style that does not exist."""
        with self.applied():
            pass

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Apply the theme on top of matplotlib's defaults, so only `style` restyles a figure."""
        inches = self.inches
        printed = {"font.size": SMALLEST if inches < 5 else 8, "savefig.dpi": 300} if inches else {}
        with matplotlib.style.context(["default", RC, printed]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            _use_style(self.style)
            # Fonts go by name, as "serif" would be looked up again under the settings of saving.
            font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
            fonts = list(dict.fromkeys([font.family_name, _FALLBACK]))
            rcParams.update(_FIXED | {"font.family": fonts})
            if inches and (shrink := inches / scale() / _LEAST_ROOM) < 1:
                absolute = (key for key in _SIZES if not isinstance(rcParams[key], str))
                rcParams.update({key: rcParams[key] * shrink for key in absolute})
            token = _width.set(inches)
            try:
                yield
            finally:
                _width.reset(token)


def _use_style(style: Any) -> None:
    try:
        matplotlib.style.use(style or [])
    except OSError:
        hint = suggest(str(style), matplotlib.style.available)
        problem = f"{style} is neither a file nor a style of matplotlib's{hint}"
        raise StudyError(f"style: {problem}") from None
    except (KeyError, TypeError, ValueError) as error:
        raise StudyError(f"style: {one_line(error)}") from None
