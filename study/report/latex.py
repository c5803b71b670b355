"""The summary as a LaTeX table. It needs the packages booktabs and longtable."""

import math

from study.report import labels
from study.results.by_cell.cells import Cell
from study.results.by_cell.comparisons import usual_measure
from study.results.by_cell.statistics import mean_and_sd, wilson
from study.results.by_trial.causes import CAUSES

_ESCAPES = str.maketrans(
    {c: f"\\{c}" for c in "#$%&_{}"}
    | {c: f"{{{c}}}" for c in "[]*-"}  # or they would join a line break, or each other
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "'": r"\textquotesingle{}",
        "`": r"\textasciigrave{}",
    }
)


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def _number(x: float) -> str:
    if not math.isfinite(x):
        return "--" if math.isnan(x) else r"$\infty$"
    mantissa, _, exponent = labels.error(x).partition("e")
    return rf"${mantissa}{{\cdot}}10^{{{exponent}}}$" if exponent else f"${mantissa}$"


def summary_table(name: str, cells: list[Cell], keys: list[str]) -> str:
    header = [*map(escape, keys), "generalize", "fit nmse", "extrapolation nmse"]
    measure, alone = usual_measure(cells), labels.one_seed(cells)
    header += [f"{escape(measure.replace('_', ' '))}, mean $\\pm$ sd"] * (not alone) + ["cause"]
    lines = []
    for cell in cells:
        successes, count = cell.verdicts["generalizes"], cell.measured
        fields = [escape(labels.value(key, cell.settings.get(key))) for key in keys]
        fields.append("{}/{} [{:.2f}, {:.2f}]".format(successes, count, *wilson(successes, count)))
        fields.append(_number(cell.median("fit_nmse").value))
        median, *ends = map(_number, cell.median("extrapolation_nmse")[:3])
        fields.append(f"{median} {labels.interval(*ends)}".strip())
        if not alone:
            mean, sd = mean_and_sd(cell.values(measure))
            fields.append(_number(mean) + rf" $\pm$ {_number(sd)}" * (not math.isnan(sd)))
        fields.append(labels.tally(cell.counts("cause"), CAUSES))
        lines.append(" & ".join(fields) + r" \\")
    caption = (
        f"{escape(name)}. Seeds that generalize, with 95\\% Wilson intervals, and median "
        "normalized errors, with 95\\% order-statistic intervals (the range, below six seeds)."
    )
    if alone:
        caption = f"{escape(name)}. Verdicts and normalized errors, from one seed for each cell."
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs,longtable}",
            rf"\begin{{longtable}}{{{'l' * len(header)}}}",
            rf"\caption{{{caption}}} \\",
            r"\toprule",
            " & ".join(header) + r" \\",
            r"\midrule",
            r"\endhead",
            *lines,
            r"\bottomrule",
            "\\end{longtable}\n",
        ]
    )
