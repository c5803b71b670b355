"""The program that a submitted job runs on the head."""

import importlib.util
import os
import sys
from pathlib import Path

from study.cluster.status_lines import marked

# The cluster brings its own libraries, so nothing beyond Python's is imported before `check`.
LIBRARIES = (
    *("torch", "pytorch_lightning", "safetensors", "scipy", "mlflow", "optuna", "pandas"),
    *("pyarrow", "matplotlib", "jinja2", "pydantic", "ruamel", "rich", "typer", "filelock"),
    *("threadpoolctl", "plotly", "psutil"),
)
OLDEST_PYTHON = (3, 11)


def announce(line: str) -> None:
    print(marked(line))


def check() -> None:
    lacking = [name for name in LIBRARIES if importlib.util.find_spec(name) is None]
    if sys.version_info < OLDEST_PYTHON:
        lacking.insert(0, "Python 3.11")
    if lacking:
        announce(
            f"error: the head's {sys.executable} lacks {', '.join(lacking)}; on every node, "
            "install requirements.txt, and start Ray with that environment active"
        )
        sys.exit(2)


def run() -> None:
    from study.cluster.request import Order
    from study.running.run import run_study
    from study.scheduling.bundle import close_to_others
    from study.support.display import Display

    class JobLog(Display):
        def announce(self, text: str) -> None:
            announce(text)

    close_to_others()
    order = Order.read(Path.cwd())
    # A node that shares the head's temporary folder deletes the job's folder and unpacks it anew,
    # and Tune fails in a working folder that is gone.
    os.chdir(Path.home())
    root = Path.home() / Path(order.root).expanduser()
    results = run_study(order.study, root, "auto", order.tracking_uri, order.storage, JobLog())
    sys.exit(1 if results.failed else 0)


if __name__ == "__main__":
    check()
    from study.support.exits import with_exit_codes

    with_exit_codes(run, announce)
