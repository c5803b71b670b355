"""Figures of single learners: identification, a test sequence, and the use of rules."""

import math

import numpy as np
from matplotlib.axes import Axes

from study.report import labels
from study.report.figures.common import layout, scales
from study.report.figures.common.layout import PanelFigure, titled_panels
from study.report.figures.common.lines import DASHED, GREY, Style
from study.report.figures.trends import EXTRAPOLATION
from study.report.views import View, median_row, rows_with
from study.results.by_cell.cells import Cell, RecordsById, T
from study.results.by_trial.verdicts import VERDICTS
from study.results.extracts import OUTLINE
from study.settings.catalog import task
from study.store.formats import Measurements

MAX_CELLS, MAX_SEEDS = 8, 6  # in the figure of rules
COUNT_WIDTH = 0.44  # inches that a count of six digits needs
_DOT: Style = {"ls": "", "marker": "o", "ms": 3.5, "mew": 0.3, "mec": GREY}


def identification_figure(view: View) -> PanelFigure | None:
    if not rows_with(view.cells, "r2"):
        return None
    figure = titled_panels(view.panel_titles, EXTRAPOLATION, "Unexplained teacher state\n(1 − R²)")
    entries = {}
    for ax, cells in zip(figure.panels, view.panels, strict=True):
        rows = rows_with(cells, "r2")
        for name, verdict in VERDICTS.items():
            if alike := [row for row in rows if row["verdict"] == name]:
                x, y = scales.clipped([(r["extrapolation_nmse"], 1 - r["r2"]) for r in alike]).T
                (entries[name],) = ax.plot(x, y, color=verdict.colour, label=verdict.label, **_DOT)
        if rows:
            untrained = np.median(scales.clipped([1 - row["r2_untrained"] for row in rows]))
            entries["untrained"] = ax.axhline(untrained, label="before training (median)", **DASHED)
    scales.log_scale(figure, "x")
    scales.log_scale(figure, "y")
    figure.add_legend([entries[key] for key in (*VERDICTS, "untrained") if key in entries])
    figure.add_title(view.title)
    caption = (
        "One dot for each learner of every cell. Lower means that a linear map of its hidden "
        "state recovers more of the teacher's. Random features already recover some."
    )
    return figure.with_caption("R² against extrapolation error", caption)


def sequence_figure(view: View, records: RecordsById, keys: list[str]) -> PanelFigure | None:
    """Draw the learner of median error, for each panel and each of the first three verdicts."""
    tested = (rows_with([c for c in x if _has_example(c)], "horizon") for x in view.panels)
    panels = [(title, rows) for title, rows in zip(view.panel_titles, tested, strict=True) if rows]
    if not panels:
        return None
    present = {row["verdict"] for _, rows in panels for row in rows}
    verdicts = [verdict for verdict in VERDICTS if verdict in present][:3]
    figure = PanelFigure((len(panels), len(verdicts)), (3.2, 1.6), narrowest=2, by_row=True)
    titles = []
    for (title, rows), axes in zip(panels, figure.grid, strict=True):
        for verdict, ax in zip(verdicts, axes, strict=True):
            heading = f"{title}: {VERDICTS[verdict].label}".removeprefix(": ")
            row = median_row([row for row in rows if row["verdict"] == verdict])
            if row and (measured := records[row["id"]].measurements):
                _draw_sequence(ax, measured, row[T])
                detail = labels.describe(row, [key for key in keys if key != view.panel])
                titles.append(f"{heading}\n" + f"{detail}, seed {row['seed']}".removeprefix(", "))
            else:
                ax.set_axis_off()
                text = layout.wrap(f"{heading}: none", figure.panel_width - 0.3)
                ax.text(0.5, 0.5, text, ha="center", color=GREY)
                titles.append("")
    figure.title_panels(figure.panels, titles, size=7.5)
    figure.add_legend(figure.labelled_lines())
    caption = "For each verdict, the learner of median extrapolation error, on one test sequence."
    return figure.with_caption("One test sequence", caption)


def _has_example(cell: Cell) -> bool:
    """Return whether the cell's task stores a test sequence, which one record tells."""
    rows = rows_with([cell], "horizon")
    return bool(rows) and OUTLINE.of(cell.stored, rows[0]["id"]).has_example


def _draw_sequence(ax: Axes, measured: Measurements, train_length: int) -> None:
    label, output = measured.example["label"][0], measured.example["output"][0]
    t, colour = np.arange(1, len(label) + 1), VERDICTS["generalizes"].colour
    ax.plot(t, label, color="#BBBBBB", lw=3, label="label")
    ax.plot(t, np.clip(output, -1e30, 1e30), color=colour, lw=0.9, label="learner")
    at_T = min(train_length, len(label))
    ax.axvline(at_T, color="black", lw=0.8, ls=":", label="training length T")
    if (span := np.ptp(label)) > 0 and np.isfinite(span):
        # The scale takes in the learner's output too, unless that runs far away.
        both = np.r_[label, np.nan_to_num(output, nan=label[0])]
        near = both.clip(label.min() - 5 * span, label.max() + 5 * span)
        ax.set_ylim(near.min() - 0.1 * span, near.max() + 0.1 * span)
    ax.set(xlabel="Position", ylabel="First output")
    ax.locator_params(nbins=4)


def rules_figure(cells: list[Cell], keys: list[str]) -> PanelFigure | None:
    by_cell = ((cell, [row for row in cell.rows if "segregation" in row]) for cell in cells)
    if not (shown := [(cell, rows[:MAX_SEEDS]) for cell, rows in by_cell if rows][:MAX_CELLS]):
        return None
    seeds, titles = max(len(rows) for _, rows in shown), []
    operations = max(len(task(cell.settings).operations) for cell, _ in shown)
    narrowest = max(1.7, 0.2 + COUNT_WIDTH * layout.enlargement() * operations)
    figure = PanelFigure((len(shown), seeds), (2.0, 2.0), narrowest, by_row=True)
    for (cell, rows), axes in zip(shown, figure.grid, strict=True):
        names = list(task(cell.settings).operations)
        for row, ax in zip(rows, axes, strict=False):
            measured = cell.stored[row["id"]].measurements
            assert measured
            counts = measured.tables["rule_use"]
            shares = counts / counts.sum(0).clip(1)
            ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
            for (rule, operation), count in np.ndenumerate(counts):
                colour = "white" if shares[rule, operation] > 0.5 else "black"
                layout.write_in_cell(ax, operation, rule, f"{count:,.0f}", color=colour)
            layout.name_ticks(ax, names, (figure.panel_width - 0.4) / len(names))
            ax.set_yticks(range(len(counts)), [str(rule + 1) for rule in range(len(counts))])
            score = labels.measurement("segregation", row["segregation"])
            titles.append(f"seed {row['seed']}: segregation {score}")
        where = labels.assignments({key: cell.settings.get(key) for key in keys})
        axes[0].set_ylabel(f"{layout.wrap(where, 1.8)}\nRule".strip())
        for ax in axes[len(rows) :]:
            ax.set_axis_off()
            titles.append("")
    figure.title_panels(figure.panels, titles, size=8)
    caption = (
        "Steps of the test, by the rule that was picked and the operation that was asked for. "
        "Segregation is the share of steps on which a rule served its commonest operation. "
        f"At most {MAX_CELLS} cells and {MAX_SEEDS} seeds are shown."
    )
    return figure.with_caption("Rule against operation", caption)


def frames_figure(cells: list[Cell], records: RecordsById) -> PanelFigure | None:
    rows = rows_with([cell for cell in cells if task(cell.settings).operations], "horizon")
    examples = {r["id"]: m.example for r in rows if (m := records[r["id"]].measurements)}
    if not (row := median_row([r for r in rows if "label_frames" in examples.get(r["id"], ())])):
        return None
    example = examples[row["id"]]
    names = [task(row).operations[i] for i in example["operations"].argmax(0)]
    figure = PanelFigure((2, len(names) + 1), (0.85, 0.9), narrowest=0.7)
    side = math.isqrt(len(example["start_frame"]))
    kinds = {"True": example["label_frames"], "Predicted": example["output_frames"]}
    for axes, (label, frames) in zip(figure.grid, kinds.items(), strict=True):
        for ax, frame in zip(axes, np.hstack([example["start_frame"], frames]).T, strict=True):
            ax.imshow(frame.reshape(side, side), cmap="gray_r", vmin=0, vmax=1)
            ax.set(xticks=[], yticks=[])
            ax.spines[:].set_visible(True)
        figure.label_panels(axes, y=label)
    figure.title_panels(figure.grid[0], ["start", *names], size=8)
    figure.grow(-0.9)  # It has no legend.
    caption = (
        f"A held-out digit, for the learner of median extrapolation error (trial {row['id']}). "
        "Each predicted frame is made from the last. MNIST is by LeCun, Cortes and Burges."
    )
    return figure.with_caption("Predicted frames", caption)
