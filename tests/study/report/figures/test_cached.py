"""A figure from the cache is the one that would be drawn."""

import pytest

from study.report.figures import catalog
from study.report.figures.cached import _encode, render_changed
from study.report.figures.common.theme import Theme
from study.results.results import Results
from study.store.cache import Cache
from tests.helpers import analysed, made_up_study

GRID = {"data.train_length": [2, 3]}
SOURCE = {"teacher.family": "ssm", "eval.length": 12, "grid": GRID, "seeds": 1}


def store(root, changes=None, verdict="fits_only"):
    return made_up_study(root, SOURCE | (changes or {}), lambda *_: verdict)


def rendered(results, width=None):
    return render_changed(analysed(results), Theme(width), Cache(results.path, "figures"))


def with_a_spike(results):
    """Return the study after a change to one record that no row shows."""
    record = results.records[results.rows[0]["id"]].model_copy(deep=True)
    record.measurements.test["baseline"][6] = 0.001
    results.folder.write_record(record, b"weights")
    changed = Results(results.folder)
    assert changed.rows == results.rows
    return changed


@pytest.fixture
def drawn(monkeypatch):
    """The names of the figures that were drawn, which are left blank."""
    names = []

    def render(analysis, theme, only):
        names.extend(only)
        return [catalog.Rendered(name, "", "", 8, b"png", b"pdf") for name in only]

    monkeypatch.setattr(catalog, "render", render)
    return names


def test_a_figure_is_that_of_the_records_after_one_was_edited(tmp_path, monkeypatch):
    render = catalog.render
    monkeypatch.setattr(catalog, "render", lambda *x, only: render(*x, only & {"position"}))
    (before,) = rendered(results := store(tmp_path))
    assert rendered(results) == [before]
    results = with_a_spike(results)
    assert rendered(results) == render(analysed(results), Theme(), ["position"]) != [before]


@pytest.mark.parametrize(
    ("changes", "width"), [({"eval.tolerance": 0.9}, None), ({"seeds": 2}, None), ({}, "column")]
)
def test_other_verdicts_seeds_or_a_theme_draw_every_figure(tmp_path, drawn, changes, width):
    names = [figure.name for figure in rendered(store(tmp_path))]
    drawn.clear()
    rendered(store(tmp_path, changes, verdict=None), width)
    assert sorted(drawn) == sorted(names)


def test_a_map_whose_cells_are_unchanged_is_not_drawn(tmp_path, drawn):
    axes = {"learner.capacity": [8, 16], "train.lr": [0.1, 0.2], "train.steps": [100, 200]}
    results = store(tmp_path, {"grid": GRID | axes})
    before = rendered(results)
    drawn.clear()
    assert rendered(with_a_spike(results)) == before
    assert "map" in drawn and "map_2" not in drawn and "map_2" in [x.name for x in before]


def test_a_figure_has_the_name_that_was_asked_for_whatever_the_cache_holds(tmp_path, drawn):
    results = store(tmp_path)
    names = [figure.name for figure in rendered(results)]
    stored = Cache(results.path, "figures")
    stored.get = lambda *_: _encode(catalog.Rendered("../../outside", "", "", 8, b"png", b"pdf"))
    assert [figure.name for figure in render_changed(analysed(results), Theme(), stored)] == names
