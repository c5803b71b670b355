"""What the report says of rule-based learners: which rule serves which operation, and frames."""

import math
from collections.abc import Mapping

import numpy as np

from study.report import labels
from study.report.figures import layout
from study.report.figures.layout import Plate
from study.results.by_cell.cells import Cell
from study.settings import catalog
from study.store.formats import Record

MAX_CELLS, MAX_SEEDS = 8, 6
COUNT_WIDTH = 0.44  # inches that a count of six digits needs
RULE_SIZES = ("learner.rules", "learner.slot_dim", "learner.rule_dim")


def rules_plate(cells: list[Cell], records: Mapping[str, Record], keys: list[str]) -> Plate | None:
    strips = [(cell, [row for row in cell.rows if "segregation" in row]) for cell in cells]
    if not (strips := [(cell, rows[:MAX_SEEDS]) for cell, rows in strips if rows][:MAX_CELLS]):
        return None
    seeds, titles = max(len(rows) for _, rows in strips), []
    operations = max(len(catalog.task(cell.settings).operations) for cell, _ in strips)
    narrowest = max(1.7, 0.2 + COUNT_WIDTH * layout.enlarged(layout.CELL_TEXT) * operations)
    sheet, grid = layout.panels(len(strips), seeds, 2.0, 2.0, narrowest=narrowest, by_row=True)
    for (cell, rows), axes in zip(strips, grid, strict=True):
        for row, ax in zip(rows, axes, strict=False):
            measured = records[row["id"]].measurements
            assert measured
            counts = measured.tables["rule_use"]
            shares = counts / counts.sum(0).clip(1)
            ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
            for (rule, operation), share in np.ndenumerate(shares):
                colour, text = (
                    "white" if share > 0.5 else "black",
                    f"{counts[rule, operation]:,.0f}",
                )
                layout.write(ax, operation, rule, text, color=colour)
            names = list(catalog.task(cell.settings).operations)
            layout.name_ticks(ax, names, (sheet.panel_width - 0.4) / len(names))
            ax.set_yticks(range(len(counts)), [str(rule + 1) for rule in range(len(counts))])
            score = labels.measure("segregation", row["segregation"])
            titles.append(f"seed {row['seed']}: segregation {score}")
        where = labels.assignments({key: cell.settings.get(key) for key in keys})
        axes[0].set_ylabel(f"{layout.wrap(where, 1.8)}\nRule".strip())
        for ax in axes[len(rows) :]:
            ax.set_axis_off()
            titles.append("")
    layout.title_panels(sheet, grid.flat, titles, size=8)
    caption = (
        "Steps of the test, by the rule that was picked and the operation that was asked for. "
        "Segregation is the share of steps on which a rule served its commonest operation. "
        f"At most {MAX_CELLS} cells and {MAX_SEEDS} seeds are shown."
    )
    return Plate("rules", "Rule against operation", caption, sheet)


def frames_plate(cells: list[Cell], records: Mapping[str, Record]) -> Plate | None:
    drawn = [
        (row, measured.example)
        for cell in cells
        if catalog.task(cell.settings).operations
        for row in cell.rows
        if "horizon" in row
        and (measured := records[row["id"]].measurements)
        and "label_frames" in measured.example
    ]
    if not drawn:
        return None
    drawn.sort(key=lambda pair: pair[0]["extrapolation_nmse"])
    row, example = drawn[len(drawn) // 2]
    names = [catalog.task(row).operations[i] for i in example["operations"].argmax(0)]
    sheet, grid = layout.panels(2, len(names) + 1, 0.85, 0.9, narrowest=0.7)
    side = math.isqrt(len(example["start_frame"]))
    for axes, name, label in zip(
        grid, ("label_frames", "output_frames"), ("True", "Predicted"), strict=True
    ):
        for ax, frame in zip(
            axes, np.hstack([example["start_frame"], example[name]]).T, strict=True
        ):
            ax.imshow(frame.reshape(side, side), cmap="gray_r", vmin=0, vmax=1)
            ax.set(xticks=[], yticks=[])
            ax.spines[:].set_visible(True)
        layout.label_panels(sheet, axes, y=label)
    layout.title_panels(sheet, grid[0], ["start", *names], size=8)
    sheet.grow(-0.9)  # It has no legend.
    caption = (
        f"A held-out digit, for the learner of median extrapolation error (trial {row['id']}). "
        "Each predicted frame is made from the last. MNIST is by LeCun, Cortes and Burges."
    )
    return Plate("frames", "Predicted frames", caption, sheet)
