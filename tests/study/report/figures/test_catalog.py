"""Figures for a paper: their widths, their style, and what they show."""

import io

import matplotlib
import pytest
from matplotlib.colors import to_hex

import study
from tests.helpers import made_up_record, made_up_study, stored_study
from tests.study.report.figures.overlaps import drawn_texts, faults

T, CAPACITY, SCHEDULE = "data.train_length", "learner.capacity", "train.schedule"
SCHEDULES = ["linear", "cosine", "constant"]
GRID = {CAPACITY: [10, 40], T: [2, 4], SCHEDULE: SCHEDULES}


def verdict(settings, seed):
    if settings["learner.state_dim"] < 20:
        return "underfit"
    return "generalizes" if settings[T] > 2 else "fits_only"


def made(root, **source):
    source = {"teacher.family": "ssm", "eval.length": 50, "seeds": 2} | source
    return study.load(made_up_study(root, source, verdict).path)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return made(tmp_path_factory.mktemp("figures"), grid=GRID)


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.mark.parametrize(
    ("name", "width", "inches"),
    [
        ("map", "column", 3.25),
        ("position", "column", 3.25),
        ("parameters", "page", 6.75),
        ("horizon", 5.5, 5.5),
    ],
)
def test_a_figure_has_its_width_and_all_its_text_can_be_read(results, name, width, inches):
    figure = results.figure(name, width=width)
    assert (figure.get_figwidth(), faults(figure)) == (inches, [])
    assert min(text.get_fontsize() for text, _ in drawn_texts(figure)) >= 7


def test_the_colour_bar_of_a_map_with_one_row_can_be_read(results):
    assert faults(results.figure(where={CAPACITY: 40, SCHEDULE: "linear"})) == []


def test_the_check_of_text_finds_what_is_cut_off_and_what_overlaps():
    ax = matplotlib.figure.Figure((2, 2)).subplots()
    ax.set(title="long " * 30, xticks=range(30))
    assert {"off", "'1'"} <= {fault.split()[-1] for fault in faults(ax.figure)}


@pytest.mark.parametrize("name", ["parameters", "horizon", "position"])
def test_named_values_get_the_colours_and_no_value_is_left_out(results, name):
    figure = results.figure(name)
    assert legend(figure)[:3] == [f"schedule = {x}" for x in SCHEDULES]
    assert len(figure.axes) == (4 if name == "position" else 2)


def test_an_argument_that_is_a_name_is_never_taken_for_a_size(written, tmp_path):
    kinds = [f"kind{i}" for i in range(10)]
    text = f"teacher.family: ssm\nlearner.family: net.py:Net\ngrid.learner.args.kind: {kinds}"
    read = written({"net.py": "class Net: ..."}, text)
    folder = stored_study(tmp_path, read, []).folder
    for entry in folder.manifest().entries:
        folder.write_record(made_up_record(entry.trials()[0]), b"")
    with pytest.raises(study.StudyError, match="no figure named parameters; it has map, errors"):
        study.figure(folder.path, "parameters")
    lines = study.figure(folder.path, "position").legends[0].get_lines()[:10]
    assert len({(to_hex(line.get_color()), line.get_linestyle()) for line in lines}) == 10


def test_the_horizon_is_drawn_against_T_for_each_capacity(results):
    (ax,) = results.figure("horizon", where={SCHEDULE: "linear"}).axes
    medians = [line.get_ydata().tolist() for line in ax.lines if line.get_marker() == "s"]
    assert medians == [[0, 0], [2, 50]]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["2", "4"]


def test_a_style_sets_fonts_and_colours_but_not_the_width(results, tmp_path):
    lines = ["font.family: serif", "font.size: 6", "savefig.bbox: tight", "text.usetex: True"]
    style = tmp_path / "paper.mplstyle"
    style.write_text("\n".join([*lines, "axes.prop_cycle: cycler(color=['r', 'g', 'b'])"]))
    figure = results.figure("horizon", width="column", style=style)
    assert matplotlib.rcParams["font.family"] == ["sans-serif"]
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    assert b"DejaVuSerif" in pdf.getvalue() and b"/MediaBox [ 0 0 234 " in pdf.getvalue()
    assert figure.legends[0].get_lines()[0].get_color() == "r"
    assert figure.axes[0].xaxis.label.get_fontsize() == 6


def test_a_figure_that_the_user_saves_is_fit_for_print(results):
    figure = results.figure("horizon", width="column")
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    figure.savefig(png := io.BytesIO(), format="png")
    assert b"/Type3" not in pdf.getvalue() and b"/CIDFontType2" in pdf.getvalue()
    assert int.from_bytes(png.getvalue()[16:20]) == 3.25 * 300  # the width in a PNG's header


def test_a_style_with_large_text_is_made_to_fit_the_width(results):
    assert faults(results.figure("horizon", width="column", style="seaborn-v0_8-talk")) == []


def test_a_list_keeps_each_of_its_values(results):
    figure = results.figure("horizon", where={SCHEDULE: ["cosine", "constant"], CAPACITY: 40})
    assert legend(figure)[:3] == ["schedule = cosine", "schedule = constant", "test length"]


def test_from_python_the_current_style_holds(results):
    with matplotlib.rc_context({"axes.facecolor": "red"}):
        figure = results.figure("horizon", where={SCHEDULE: "linear"})
    assert to_hex(figure.axes[0].get_facecolor()) == "#ff0000"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": "wide"}, "expected column, page, or inches"),
        ({"width": float("nan")}, "expected column, page, or inches"),
        ({"style": "ggplt"}, "did you mean ggplot"),
        (
            {"y": "horizon"},
            r"horizon: is a measurement.*here are learner.capacity, [\w., ]+schedule\. ",
        ),
        ({"x": "verdict"}, "verdict: is a measurement"),
    ],
)
def test_a_figure_that_cannot_be_drawn_says_why(results, options, message):
    with pytest.raises(study.StudyError, match=message):
        results.figure(**options)
