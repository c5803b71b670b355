"""Figures of single learners: identification, and one test sequence."""

import numpy as np

from study.report import style, words
from study.report.style import Plate
from study.report.trends import EXTRAPOLATION
from study.report.views import View
from study.results.cells import Cell, T
from study.results.tables import Row
from study.results.verdicts import VERDICTS
from study.store.formats import Record


def _rows(cells: list[Cell], column: str) -> list[Row]:
    return [row for cell in cells for row in cell.rows if row.get(column) is not None]


def identification_plate(view: View) -> Plate | None:
    if not _rows(view.cells, "r2"):
        return None
    figure, axes = style.wrapped_panels(len(view.panels()))
    entries = {}
    for ax, (title, cells) in zip(axes, view.panels(), strict=True):
        ax.set_title(style.wrap(title, 2.5))
        rows = _rows(cells, "r2")
        for verdict in VERDICTS:
            if points := [
                (r["extrapolation_nmse"], 1 - r["r2"]) for r in rows if r["verdict"] == verdict
            ]:
                (entries[verdict],) = ax.plot(
                    *style.clipped(points).T,
                    "o",
                    ms=3.5,
                    mew=0.3,
                    mec=style.GUIDE,
                    color=VERDICTS[verdict].colour,
                    label=VERDICTS[verdict].label,
                )
        if rows:
            untrained = np.median(style.clipped([1 - row["r2_untrained"] for row in rows]))
            entries["untrained"] = ax.axhline(
                untrained, color=style.GUIDE, ls="--", lw=0.8, label="before training (median)"
            )
    style.label_panels(axes, EXTRAPOLATION, "Unexplained teacher state, 1 − R²")
    style.log_scale(axes, "x")
    style.log_scale(axes, "y")
    style.add_legend(figure, [entries[key] for key in (*VERDICTS, "untrained") if key in entries])
    style.set_title(figure, view.held_text)
    caption = (
        "One dot for each learner of every cell. Lower means that a linear map of its hidden "
        "state recovers more of the teacher's. Random features already recover some."
    )
    return Plate("identification", "R² against extrapolation error", caption, figure)


def sequence_plate(view: View, records: dict[str, Record], keys: list[str]) -> Plate | None:
    """For each panel and each of the first three verdicts, the learner of median error."""
    drawable = {
        i for i, r in records.items() if r.measurements and "label" in r.measurements.example
    }
    strips = [
        (title, [row for row in _rows(cells, "horizon") if row["id"] in drawable])
        for title, cells in view.panels()
    ]
    strips = [(title, rows) for title, rows in strips if rows]
    present = {row["verdict"] for _, rows in strips for row in rows}
    verdicts = [verdict for verdict in VERDICTS if verdict in present][:3]
    if not strips:
        return None
    figure, grid = style.panels(len(strips), len(verdicts), 3.2, 1.75)
    for (title, rows), axes in zip(strips, grid, strict=True):
        for verdict, ax in zip(verdicts, axes, strict=True):
            heading = f"{title}: {VERDICTS[verdict].label}".removeprefix(": ")
            group = sorted(
                (r for r in rows if r["verdict"] == verdict), key=lambda r: r["extrapolation_nmse"]
            )
            if not group:
                ax.set_axis_off()
                ax.text(
                    0.5, 0.5, style.wrap(f"{heading}: none", 2.5), ha="center", color=style.GUIDE
                )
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
            detail = words.assignments({k: row[k] for k in keys if k != view.panel and k in row})
            detail = style.wrap(f"{detail}, seed {row['seed']}".removeprefix(", "), 4)
            ax.set_title(
                f"{style.wrap(heading, 4)}\n{detail.replace('learner ', '')}", fontsize=7.5
            )
            ax.set(xlabel="Position", ylabel="First output")
            ax.locator_params(nbins=4)
    style.add_legend(
        figure,
        [
            style.key_entry("label", "#BBBBBB", lw=3),
            style.key_entry("learner", VERDICTS["generalizes"].colour, lw=0.9),
            style.key_entry("training length T", "black", lw=0.8, ls=":"),
        ],
    )
    caption = "For each verdict, the learner of median extrapolation error, on one test sequence."
    return Plate("sequence", "One test sequence", caption, figure)
