"""Figures of single learners: identification, and one test sequence."""

import itertools
from collections.abc import Mapping

import numpy as np

from study.report import labels
from study.report.figures import layout, scales
from study.report.figures.layout import Plate
from study.report.figures.trends import EXTRAPOLATION
from study.report.views import View
from study.results.by_cell.cells import Cell, T
from study.results.by_trial.tables import Row
from study.results.by_trial.verdicts import VERDICTS
from study.store.formats import Record


def _rows(cells: list[Cell], column: str) -> list[Row]:
    return [row for cell in cells for row in cell.rows if row.get(column) is not None]


def identification_plate(view: View) -> Plate | None:
    if not _rows(view.cells, "r2"):
        return None
    sheet, axes = layout.wrapped_panels(len(view.panels()))
    layout.title_panels(sheet, axes, view.titles)
    entries = {}
    for ax, (_, cells) in zip(axes, view.panels(), strict=True):
        rows = _rows(cells, "r2")
        for verdict in VERDICTS:
            if points := [
                (r["extrapolation_nmse"], 1 - r["r2"]) for r in rows if r["verdict"] == verdict
            ]:
                (entries[verdict],) = ax.plot(
                    *scales.clipped(points).T,
                    "o",
                    ms=3.5,
                    mew=0.3,
                    mec=scales.GUIDE,
                    color=VERDICTS[verdict].colour,
                    label=VERDICTS[verdict].label,
                )
        if rows:
            untrained = np.median(scales.clipped([1 - row["r2_untrained"] for row in rows]))
            entries["untrained"] = ax.axhline(
                untrained, color=scales.GUIDE, ls="--", lw=0.8, label="before training (median)"
            )
    layout.label_panels(sheet, axes, EXTRAPOLATION, "Unexplained teacher state\n(1 − R²)")
    scales.log_scale(axes, "x")
    scales.log_scale(axes, "y")
    layout.add_legend(sheet, [entries[key] for key in (*VERDICTS, "untrained") if key in entries])
    layout.set_title(sheet, view.held_text)
    caption = (
        "One dot for each learner of every cell. Lower means that a linear map of its hidden "
        "state recovers more of the teacher's. Random features already recover some."
    )
    return Plate("identification", "R² against extrapolation error", caption, sheet)


def sequence_plate(view: View, records: Mapping[str, Record], keys: list[str]) -> Plate | None:
    """For each panel and each of the first three verdicts, the learner of median error."""

    def drawable(cell: Cell) -> bool:
        """Its task decides that, so one of its records tells."""
        tested = (records[row["id"]].measurements for row in _rows([cell], "horizon"))
        return any(first and "label" in first.example for first in itertools.islice(tested, 1))

    strips = [
        (title, _rows(list(filter(drawable, cells)), "horizon")) for title, cells in view.panels()
    ]
    strips = [(title, rows) for title, rows in strips if rows]
    present = {row["verdict"] for _, rows in strips for row in rows}
    verdicts = [verdict for verdict in VERDICTS if verdict in present][:3]
    if not strips:
        return None
    sheet, grid = layout.panels(len(strips), len(verdicts), 3.2, 1.6, narrowest=2, by_row=True)
    titles = []
    for (title, rows), axes in zip(strips, grid, strict=True):
        for verdict, ax in zip(verdicts, axes, strict=True):
            heading = f"{title}: {VERDICTS[verdict].label}".removeprefix(": ")
            group = sorted(
                (r for r in rows if r["verdict"] == verdict), key=lambda r: r["extrapolation_nmse"]
            )
            if not group:
                ax.set_axis_off()
                none = layout.wrap(f"{heading}: none", sheet.panel_width - 0.3)
                ax.text(0.5, 0.5, none, ha="center", color=scales.GUIDE)
                titles.append("")
                continue
            row = group[len(group) // 2]
            measured = records[row["id"]].measurements
            assert measured
            label, output = (measured.example[name][0] for name in ("label", "output"))
            t = np.arange(1, len(label) + 1)
            ax.plot(t, label, color="#BBBBBB", lw=3)
            ax.plot(t, np.clip(output, -1e30, 1e30), color=VERDICTS["generalizes"].colour, lw=0.9)
            ax.axvline(min(row[T], len(label)), color="black", lw=0.8, ls=":")
            if (span := np.ptp(label)) > 0 and np.isfinite(span):
                # Room for the learner too, unless it runs far away.
                near = np.clip(
                    np.nan_to_num(output, nan=label[0]),
                    label.min() - 5 * span,
                    label.max() + 5 * span,
                )
                low, high = min(label.min(), near.min()), max(label.max(), near.max())
                ax.set_ylim(low - 0.1 * span, high + 0.1 * span)
            detail = labels.brief(row, [key for key in keys if key != view.panel])
            titles.append(f"{heading}\n" + f"{detail}, seed {row['seed']}".removeprefix(", "))
            ax.set(xlabel="Position", ylabel="First output")
            ax.locator_params(nbins=4)
    layout.title_panels(sheet, grid.flat, titles, size=7.5)
    layout.add_legend(
        sheet,
        [
            scales.key_entry("label", "#BBBBBB", lw=3),
            scales.key_entry("learner", VERDICTS["generalizes"].colour, lw=0.9),
            scales.key_entry("training length T", "black", lw=0.8, ls=":"),
        ],
    )
    caption = "For each verdict, the learner of median extrapolation error, on one test sequence."
    return Plate("sequence", "One test sequence", caption, sheet)
