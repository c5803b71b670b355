"""The page's tables. tests/end_to_end/test_page.py drives the page in a browser."""

import re

from study.report import labels
from study.report.web.page import render_page
from tests.helpers import analysed, made_up_study


def test_the_page_shows_corrected_p_values_and_none_across_tasks(tmp_path):
    def verdict(settings, seed):
        return "fits_only" if seed < settings["learner.width"] // 4 - 1 else "generalizes"

    grid = {"teacher.family": ["ssm", "rnn"], "learner.width": [4, 20]}
    found = analysed(made_up_study(tmp_path, {"grid": grid, "seeds": 5}, verdict))
    table = render_page(found, []).partition('id="comparisons"')[2].partition("</table>")[0]
    shown = [re.findall(r"<td>(.*?)</td>", row)[3] for row in table.split("<tr>")[2:]]
    assert shown == [labels.error(2 * found.neighbours[0].comparison.p_value)] * 2 + ["–"] * 2


def test_the_page_lists_failed_trials_by_their_error(tmp_path):
    results = made_up_study(tmp_path, {"teacher.family": "ssm"}, lambda *_: "failed")
    section = render_page(analysed(results), []).partition("<h2>Failed trials</h2>")[2]
    assert "3 trials: <code>RuntimeError" in section
