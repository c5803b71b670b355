"""The report of 10,000 made-up learners: the time to write it, and to use it in Chromium."""

import time
from pathlib import Path
from statistics import median

from study.outputs.update import write_report
from tests.end_to_end import chromium
from tests.helpers import analysed, made_up_study

GRID = {
    "teacher.family": ["deepset", "transformer", "ssm", "rnn"],
    "learner.capacity": range(8, 58, 2),
    "data.train_length": range(2, 12),
    "learner.hidden_layers": [1, 2],
}
# Each action is timed until the browser has drawn its result.
TIMED = """
const [action, done] = arguments, start = performance.now();
const choose = (name, index) => {
  const menu = document.querySelector(`select[name=${name}]`);
  menu.selectedIndex = index;
  menu.onchange();
};
if (action.menu) choose(action.menu, action.index); else openCell(data.cells[action.cell]);
requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
"""


def main(root: Path) -> None:
    verdicts = ("generalizes", "fits_only", "underfit")
    source = {"name": "large", "grid": GRID, "seeds": 5}
    results = made_up_study(root, source, lambda s, i: verdicts[(s["learner.width"] + i) % 3])
    began = time.perf_counter()
    write_report(analysed(results), results.path)
    report = results.path / "report.html"
    print(
        f"{len(results.rows):,} learners: written in {time.perf_counter() - began:.0f} s, "
        f"{report.stat().st_size / 1e6:.0f} MB"
    )
    with chromium.started(root / "profile") as browser:
        openings = []
        for _ in range(5):
            browser.get("about:blank")
            began = time.perf_counter()
            browser.get(report.as_uri())
            openings.append(time.perf_counter() - began)
        print(f"Opening: {median(openings):.1f} s, and {openings[0]:.1f} s in a new browser")
        browser.execute_script("document.getElementById('explorer').scrollIntoView()")
        for name, actions in {
            "Choosing an axis": [{"menu": "across", "index": 2 + i % 3} for i in range(9)],
            "Opening a cell": [{"cell": 200 * i} for i in range(9)],
        }.items():
            taken = median(browser.execute_async_script(TIMED, action) for action in actions)
            print(f"{name}: {taken / 1000:.2f} s")
