"""The scales of errors, along an axis and on a colour bar."""

import numpy as np
import pytest

from study.report.figures.common import scales
from study.report.figures.common.layout import PanelFigure


def test_the_colour_scale_tells_errors_apart_from_1e_30_to_1():
    shade = scales.ErrorScale([]).shade
    shades = [shade(error) for error in (0, 1e-30, 1e-24, 1e-16, 1e-8, 1e-3, 1e-2, 0.1, 1, np.inf)]
    assert shades[:2] == [0, 0] and shades[-2:] == [1, 1]
    assert min(np.diff(shades[1:-1])) > 0.08


@pytest.mark.parametrize(
    ("errors", "lowest", "label"),
    [([3e-31, 0.5], 1e-31, "10⁻³⁰"), ([0, 2e-3, 0.5], 1e-4, "≤ 10⁻⁴")],
    ids=["exact fits", "errors of zero"],
)
def test_an_axis_of_errors_reaches_as_far_down_as_they_need(errors, lowest, label):
    (ax,) = (figure := PanelFigure((1, 1), (3, 3))).panels
    (line,) = ax.plot(scales.clipped(errors))
    scales.log_scale(figure)
    assert lowest / 10 < ax.get_ylim()[0] < lowest <= line.get_ydata().min()
    assert ax.get_yticklabels()[-1].get_text() == label
