"""The example notebook, cell by cell, and what its text says of their results."""

import json
import sys

from study.support.imports import ROOT

TOLD = """
assert table.groupby("learner.state_dim").verdict.agg(set).to_dict() == {
    4: {"generalizes"}, 8: {"fits_only"}
}, table
assert errors["4 units"].max() < 1e-16 and errors["8 units"][:2].max() < 1e-16
assert errors["8 units"][2] > 1e-4 and errors["8 units"][-1] > 0.1
assert distances["4 units"] < 1e-8 and distances["8 units"] > 1e-2
print("as told")
"""


def test_the_notebook_explains_a_failing_ssm_by_its_eigenvalues(sandbox):
    cells = json.loads((ROOT / "examples" / "ssm_eigenvalues.ipynb").read_text())["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    (script := sandbox.path / "notebook.py").write_text("\n".join([*code, TOLD]))
    ran = sandbox.start([sys.executable, script], {"MPLBACKEND": "agg", "PYTHONPATH": str(ROOT)})
    assert "as told" in ran.finish()
