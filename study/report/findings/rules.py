"""The finding on rule-based learners."""

from study.results.by_cell.cells import Cell
from study.support import wording


def rules_findings(cells: list[Cell]) -> list[str]:
    scores = [row["segregation"] for cell in cells for row in cell.rows if "segregation" in row]
    if not scores:
        return []
    counted = wording.counted(len(scores), "rule-based learner")
    return [f"In {scores.count(1):,} of {counted}, no rule serves more than one operation."]
