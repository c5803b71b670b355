"""The interactive report, in headless Chromium, as a file that has no other beside it."""

import json
import math
import re
from contextlib import contextmanager

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

import study
from study.report.figures.catalog import render
from study.report.figures.common.theme import Theme
from study.report.web.page import render_page
from study.results.by_trial.verdicts import VERDICTS
from study.settings.study_file.study import read_study
from study.store.formats import Measurements, WrongAnswer
from tests.helpers import analysed, made_up_record, made_up_study, stored_study

T, CAPACITY = "data.train_length", "learner.capacity"
HOSTILE = "</script><img src=x onerror=alert(1)><b>&lt; %{z}"


@contextmanager
def visiting(browser, path):
    """Afterwards it checks that the page asked for nothing, and logged no error."""
    browser.get("about:blank")
    browser.get_log("performance"), browser.get_log("browser")
    browser.get(path.as_uri())
    yield browser
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    sent = (
        e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"
    )
    assert [url for url in sent if not url.startswith("data:")] == [path.as_uri()]
    assert browser.get_log("browser") == []


def choose(browser, **menus):
    for name, text in menus.items():
        Select(browser.find_element(By.NAME, name.replace("_", "-"))).select_by_visible_text(text)


def texts(browser, selector):
    found = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
    return browser.execute_script(found, selector)


def click_cell(browser, panel, column, row):
    """With the mouse, where that cell is drawn. Rows count from the bottom."""
    plot = browser.find_elements(By.CSS_SELECTOR, "#panels .js-plotly-plot")[panel]
    columns, rows = (
        len(plot.find_elements(By.CSS_SELECTOR, f"g.{side}tick")) or 1 for side in "xy"
    )
    area = plot.find_element(By.CLASS_NAME, "nsewdrag")
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", area)
    x = area.rect["width"] * ((column + 0.5) / columns - 0.5)
    y = area.rect["height"] * (0.5 - (row + 0.5) / rows)
    ActionChains(browser).move_to_element_with_offset(area, x, y).click().perform()


def curves(browser, name):
    """By seed, its values by x, from the chart as it is drawn."""
    chart = browser.find_element(By.ID, f"chart-{name}")
    lines = browser.execute_script("return arguments[0].data.map(t => [t.name, t.x, t.y])", chart)
    assert len(chart.find_elements(By.CSS_SELECTOR, ".scatterlayer path.js-line")) == len(lines)
    return {name: dict(zip(x, y, strict=True)) for name, x, y in lines}


def verdict(settings, seed):
    if settings["teacher.gap"] and settings["teacher.family"] == "ssm":
        return ["fits_only", "underfit", "failed"][seed]
    return "generalizes"


@pytest.fixture(scope="module")
def quickstart(sandbox):
    """Its results are made up. Gives them, and the path of their report."""
    results = made_up_study(sandbox.path, "quickstart", verdict)
    analysis, path = analysed(results), sandbox.path / "quickstart.html"
    path.write_text(render_page(analysis, render(analysis, Theme(), only=["map_2"])))
    return results, path


@pytest.fixture
def report(browser, quickstart):
    with visiting(browser, quickstart[1]):
        yield browser


def test_other_axes_and_a_click_lead_to_a_cells_seeds(report, quickstart):
    choose(report, across="Realizability gap ε", panels="nothing", up="Teacher family")
    choose(report, colour="Extrapolation error")
    assert texts(report, "#panels g.xtick") == ["0", "0.01"]
    assert texts(report, "#panels g.ytick") == ["Deep set", "Transformer", "SSM", "RNN"]
    assert sorted(texts(report, "#panels .heatmap-label")) == ["0.75", *["1.0e-6"] * 7]
    click_cell(report, panel=0, column=1, row=2)
    (cell,) = (c for c in quickstart[0].cells if c.verdicts["failed"])
    assert texts(report, "#seeds code") == [row["id"] for row in cell.rows]
    assert texts(report, "#seeds tbody tr:first-child td")[:3] == [
        "fits, but fails to extrapolate",
        "identification",
        "exact",
    ]
    errors, losses = curves(report, "nmse"), curves(report, "loss")
    assert errors.keys() == losses.keys() == {"seed 0", "seed 1"}
    found = [errors["seed 0"][3], errors["seed 0"][4], errors["seed 1"][100], losses["seed 1"][200]]
    assert found == pytest.approx([1e-30, 0.5, 1, 0.4], rel=0.02, abs=0)
    scale = "return document.getElementById('chart-loss').layout.yaxis.type"
    assert report.execute_script(scale) == "log"


def test_held_values_follow_a_choice_that_the_study_has_few_cells_for(report):
    choose(report, held_2="0")
    assert texts(report, "#panels .heatmap-label") == ["3/3"] * 4
    assert "learner capacity = 9, learner hidden layers = 0, T = 3" in texts(report, "#cell h3")[0]


def test_a_row_of_the_table_opens_its_cell(report, quickstart):
    report.find_elements(By.CSS_SELECTOR, "#cells tbody tr")[5].click()
    assert texts(report, "#seeds code") == [row["id"] for row in quickstart[0].cells[5].rows]


def test_the_page_alone_shows_its_findings_and_figures_within_a_laptops_width(report):
    assert "Of 120 learners, 117 generalize" in report.find_element(By.ID, "findings").text
    assert report.execute_script("return document.images[0].naturalWidth") > 100
    spilling = """return [document.documentElement, ...document.querySelectorAll('.scroll')]
        .filter(e => e.scrollWidth > e.clientWidth).length"""
    assert report.execute_script(spilling) == 0
    assert "Scroll down for all 40 rows." in texts(report, ".more")


def test_a_table_that_is_too_wide_says_so_and_keeps_its_labels_in_view(report):
    places = report.execute_script("""
        const table = document.getElementById('cells'), frame = table.parentElement;
        frame.style.maxWidth = '800px';
        dispatchEvent(new Event('resize'));
        const lefts = () => [...table.rows[1].cells].map(cell => cell.getBoundingClientRect().left);
        const before = lefts();
        frame.scrollLeft = 200;
        return lefts().map((left, i) => Math.round(left - before[i]))""")
    assert places[:6] == [0] * 5 + [-200]
    assert any("sideways" in text for text in texts(report, ".more"))


def test_the_labels_of_guides_lie_inside_their_chart(browser, tmp_path):
    """The tolerance is the chart's lowest decade, and T is at either end of it."""
    source = {"teacher.family": "ssm", "seeds": 1, "eval.length": 20, "grid": {T: [1, 19]}}
    results = made_up_study(tmp_path, source, lambda *_: "underfit")
    (path := tmp_path / "report.html").write_text(render_page(analysed(results), []))
    inside = """
        const box = (e) => e.getBoundingClientRect(), chart = document.getElementById('chart-nmse');
        const {left, right, top, bottom} = box(chart.querySelector('.nsewdrag'));
        const fits = b => b.left >= left && b.right <= right && b.top >= top && b.bottom <= bottom;
        const labels = [...chart.querySelectorAll('.shape-label-text')];
        return labels.map(e => [e.textContent, fits(box(e))])"""
    with visiting(browser, path):
        for column in (0, 1):
            click_cell(browser, panel=0, column=column, row=0)
            assert dict(browser.execute_script(inside)) == {"T": True, "tolerance": True}


def test_a_name_or_a_token_that_ends_a_script_stays_text(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text("class Net: ...")
    source = {"teacher.family": "ssm", "learner.family": "net.py:Net"}
    grid = {"learner.args.a": ["plain", "</script><b>&lt;"], "learner.args.b": [HOSTILE, "x"]}
    folder = stored_study(
        tmp_path, read_study(source | {"name": "<!--<script>", "grid": grid}), []
    ).folder
    wrong = WrongAnswer(length=1, prompt="</script>", answer="</script>", given="<b>")
    for entry in folder.manifest().entries:
        record = made_up_record(entry.trials()[0])
        record.measurements.mistakes = [wrong]
        folder.write_record(record, b"")
    (path := tmp_path / "report.html").write_text(
        render_page(analysed(study.load(folder.path)), [])
    )
    with visiting(browser, path):
        choose(browser, across="Learner a", up="nothing")
        click_cell(browser, panel=0, column=1, row=0)
        assert [browser.title, *texts(browser, "h1")] == ["<!--<script>"] * 2
        assert texts(browser, "#panels g.xtick") == grid["learner.args.a"]
        assert f"a = </script><b>&lt;, learner b = {HOSTILE}" in texts(browser, "#cell h3")[0]
        assert "a = </script><b>&lt;" in texts(browser, ".hovertext")[0]
        assert texts(browser, "#mistakes code")[:3] == ["</script>", "</script>", "<b> "]
        assert not browser.find_elements(By.CSS_SELECTOR, "img, b")


@pytest.mark.parametrize("outcome", ["generalizes", "diverged", "failed"])
def test_a_study_of_one_cell_can_be_explored(browser, tmp_path, outcome):
    results = made_up_study(tmp_path, {"teacher.family": "ssm", "seeds": 1}, lambda *_: outcome)
    (path := tmp_path / "report.html").write_text(render_page(analysed(results), []))
    with visiting(browser, path):
        assert texts(browser, "#seeds code") == [results.rows[0]["id"]]


def view_of(browser):
    """Return the menus' choices, the map's labels and the open cell."""
    shown = (
        "#menus option:checked",
        "#panels :is(h4, g.xtick, g.ytick, .heatmap-label)",
        "#cell h3",
    )
    return [texts(browser, selector) for selector in shown]


def wait_for_view(browser, view):
    WebDriverWait(browser, 10, 0.05).until(lambda _: view_of(browser) == view)


@pytest.fixture
def turned(browser, quickstart):
    """The report with other axes, another colour and another cell, which tests may load again."""
    browser.get(quickstart[1].as_uri())
    choose(browser, across="Teacher family", colour="Fit error")
    click_cell(browser, panel=1, column=2, row=1)
    return browser


def test_the_address_opens_the_same_view(turned):
    view, address = view_of(turned), turned.current_url
    turned.get("about:blank")
    turned.get(address)
    assert view_of(turned) == view


def test_back_from_another_page_shows_the_menus_of_the_map(turned):
    view = view_of(turned)
    turned.execute_script("addEventListener('unload', () => {})")  # so that it is loaded anew
    turned.get("about:blank")
    turned.back()
    assert view_of(turned) == view


def test_back_and_forward_step_through_the_views(report):
    first = view_of(report)
    choose(report, across="Teacher family")
    second = view_of(report)
    report.find_element(By.LINK_TEXT, "Every cell").click()
    report.back(), report.back()
    wait_for_view(report, first)
    report.forward()
    wait_for_view(report, second)


def test_an_address_with_names_that_the_study_lacks_opens_the_rest(browser, quickstart):
    query = f"across=gone&up={T}&panels={T}&colour=<b>&teacher.family=rnn&{CAPACITY}=77"
    browser.get(f"{quickstart[1].as_uri()}?{query}")
    assert "teacher family = RNN, learner capacity = 6" in texts(browser, "#cell h3")[0]
    assert texts(browser, "#panels .heatmap-label")


def test_other_axes_and_colours_keep_the_open_cell(report):
    click_cell(report, panel=2, column=1, row=3)
    opened = texts(report, "#cell h3")
    for menus in ({"up": "nothing"}, {"across": "Realizability gap ε"}, {"colour": "Horizon"}):
        choose(report, **menus)
        assert texts(report, "#cell h3") == opened


def test_a_held_value_keeps_the_open_cells_place_on_the_map(report):
    choose(report, panels="nothing")
    click_cell(report, panel=0, column=1, row=3)
    (opened,) = texts(report, "#cell h3")
    choose(report, held_0="RNN")
    assert texts(report, "#cell h3") == [opened.replace("Deep set", "RNN")]


def test_a_button_leads_from_a_cell_without_neighbours_to_a_fuller_map(report):
    click_cell(report, panel=0, column=0, row=3)
    choose(report, up="nothing", across="Realizability gap ε")
    assert set(texts(report, "#panels g.xtick")) == {"0"}
    (button := report.find_element(By.CSS_SELECTOR, "#fuller button")).click()
    assert set(texts(report, "#panels g.xtick")) == {"0", "0.01"}
    assert not button.is_displayed()


@pytest.mark.parametrize("across", ["Training length T", "Teacher family"])
def test_a_map_of_one_row_shows_its_ticks_and_its_title_apart(report, across):
    choose(report, up="nothing", across=across)
    lowest_tick, title_top, title_bottom, edge = report.execute_script("""
        const plot = document.querySelector('#panels .js-plotly-plot');
        const boxes = (x) => [...plot.querySelectorAll(x)].map(e => e.getBoundingClientRect());
        const [title] = boxes('.xtitle'), ticks = boxes('.xtick').map(box => box.bottom);
        return [Math.max(...ticks), title.top, title.bottom, boxes('svg')[0].bottom]""")
    assert lowest_tick <= title_top < title_bottom <= edge + 1


@pytest.fixture(scope="module")
def mixed(sandbox):
    """The path of a report with seven seeds, whose three cells crashed, diverged and failed."""
    outcomes = {2: "failed", 3: "diverged", 4: "fits_only"}
    source = {"name": "mixed", "teacher.family": "ssm", "seeds": 7, "grid": {T: list(outcomes)}}
    results = made_up_study(sandbox.path, source, lambda settings, _: outcomes[settings[T]])
    (path := sandbox.path / "mixed.html").write_text(render_page(analysed(results), []))
    return path


def test_crashed_and_diverged_cells_are_grey_under_every_colouring(browser, mixed):
    grey = """return document.querySelector('#panels .js-plotly-plot').data
        .find(layer => layer.colorscale[0][1] === '#e4e4e4').z[0].map(z => z !== null)"""
    with visiting(browser, mixed):
        for colour in texts(browser, "[name=colour] option"):
            choose(browser, colour=colour)
            assert browser.execute_script(grey) == [True, True, False], colour


def test_only_a_proven_failure_has_a_solid_mark(browser, mixed):
    hatched = """return [...document.querySelectorAll('#cells .seed:first-child')]
        .map(e => getComputedStyle(e, '::before').backgroundImage.includes('gradient'))"""
    with visiting(browser, mixed):
        assert browser.execute_script(hatched) == [True, True, False]


def test_no_seed_has_a_colour_near_that_of_a_verdict(browser, mixed):
    strokes = """return [...document.querySelectorAll('#chart-loss path.js-line')]
        .map(line => getComputedStyle(line).stroke)"""
    with visiting(browser, mixed):
        click_cell(browser, panel=0, column=2, row=0)
        drawn = [re.findall(r"\d+", stroke) for stroke in browser.execute_script(strokes)]
    seeds = [[int(part) / 255 for part in colour] for colour in drawn]
    assert len(seeds) == 7
    assert min(math.dist(x, to_rgb(v.colour)) for x in seeds for v in VERDICTS.values()) > 0.3


def test_mistakes_come_from_the_median_seed_where_all_fail_at_the_last_length(browser, tmp_path):
    source = {"data.task": "copy", "learner.family": "transformer", T: 2, "eval.length": 6}
    results = made_up_study(tmp_path, source | {"seeds": 3}, lambda *_: None)
    for made, reach in zip(results.manifest.entries[0].trials(), (4, 2, 5), strict=True):
        right = np.array([float(length <= reach) for length in range(1, 7)])
        test = {"accuracy": right, "error": 1 - right, "baseline": np.ones(6)}
        test["sequences"] = np.full(6, 512)
        measured = Measurements(
            **dict(made_up_record(made).measurements)
            | {"test": test, "fit": {name: curve[:2] for name, curve in test.items()}}
            | {"mistakes": [WrongAnswer(length=6, prompt="a", answer="a", given="b")]}
        )
        results.folder.write_record(made_up_record(made, measurements=measured), b"")
    (path := tmp_path / "report.html").write_text(
        render_page(analysed(study.load(results.path)), [])
    )
    with visiting(browser, path):
        assert texts(browser, "#mistakes tbody th") == ["seed 0"]


def test_a_counterexamples_error_is_drawn_beside_its_learners(browser, sandbox):
    source = {"name": "fits", "teacher.family": "ssm", "grid": {T: [2, 3]}, "seeds": 2}
    results = made_up_study(
        sandbox.path, source, lambda x, seed: "none" if x[T] + seed > 2 else "found"
    )
    (path := sandbox.path / "fits.html").write_text(render_page(analysed(results), []))
    with visiting(browser, path):
        assert sorted(texts(browser, "#panels .heatmap-label")) == ["exists", "none"]
        click_cell(browser, panel=0, column=0, row=0)
        assert texts(browser, "#seeds tbody tr:first-child td")[-3:-1] == ["found", "0.80"]
        own, (other,) = curves(browser, "nmse"), curves(browser, "other").values()
        assert own["seed 0"][100] == pytest.approx(1e-28, abs=0)
        assert (other[2], other[100]) == pytest.approx((1e-25, 0.8), rel=0.02, abs=0)
