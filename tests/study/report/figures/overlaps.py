"""Finding the text of a figure that is cut off, or that lies on other text."""

import itertools

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text


def drawn_texts(figure):
    """Each text that is really drawn, with its box in pixels."""
    renderer, found = FigureCanvasAgg(figure).get_renderer(), []
    figure.draw(renderer)
    for text in (every := figure.findobj(Text)):
        text.draw = lambda _, text=text: found.append(text)
    figure.set_layout_engine(None)
    figure.draw(renderer)
    for text in every:
        vars(text).pop("draw", None)
    shown = (text for text in found if text.get_visible() and text.get_text().strip())
    return [(text, text.get_window_extent(renderer)) for text in shown]


def faults(figure, texts=None):
    """`texts` are its `drawn_texts`, for a caller that has them."""
    texts, page = texts or drawn_texts(figure), figure.bbox.padded(1)
    found = [
        f"{text.get_text()!r} is cut off"
        for text, box in texts
        if not (page.contains(*box.min) and page.contains(*box.max))
    ]
    # The box of slanted text is mostly empty.
    upright = [(text, box.padded(-0.5)) for text, box in texts if text.get_rotation() % 90 == 0]
    return found + [
        f"{a.get_text()!r} lies on {b.get_text()!r}"
        for (a, first), (b, second) in itertools.combinations(upright, 2)
        if first.overlaps(second)
    ]
