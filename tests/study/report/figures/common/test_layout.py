"""The layout of text and panels."""

import pytest

from study.report.figures.common import layout


def test_a_narrow_title_is_broken_between_words():
    assert (
        layout.wrap("learner positions = none: T = 12", 1) == "learner\npositions =\nnone: T = 12"
    )


@pytest.mark.parametrize(("by_row", "lines"), [(True, [0, 1, 2, 3]), (False, [0, 2, 1, 3])])
def test_columns_that_do_not_fit_go_below_their_own_row_or_below_all(by_row, lines):
    figure = layout.PanelFigure((2, 2), (2, 2), most_across=1, by_row=by_row)
    assert [ax.get_subplotspec().rowspan.start for ax in figure.panels] == lines
