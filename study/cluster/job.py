"""The program that a submitted job runs on the head."""

import importlib.util
import os
import sys
from pathlib import Path

# The Jobs API carries nothing back but a log, so the job marks the lines that `status` may quote.
STATUS_MARK = "[status] "
# The cluster brings its own libraries, so none is imported before `check_libraries`.
LIBRARIES = (
    *("torch", "pytorch_lightning", "safetensors", "scipy", "mlflow", "optuna", "pandas"),
    *("pyarrow", "matplotlib", "jinja2", "pydantic", "ruamel", "rich", "typer", "filelock"),
    *("threadpoolctl", "plotly", "psutil", "boto3"),
)
OLDEST_PYTHON = (3, 11)


def print_status(line: str) -> None:
    print(STATUS_MARK + line)


def latest_status(log: str) -> str:
    marked = [line for line in log.splitlines() if line.startswith(STATUS_MARK)]
    return marked[-1].removeprefix(STATUS_MARK) if marked else ""


def check_libraries() -> None:
    lacking = [name for name in LIBRARIES if importlib.util.find_spec(name) is None]
    if sys.version_info < OLDEST_PYTHON:
        lacking.insert(0, "Python 3.11")
    if lacking:
        print_status(
            f"error: the head's {sys.executable} lacks {', '.join(lacking)}; on every node, "
            "install requirements.txt, and start Ray with that environment active"
        )
        sys.exit(2)


def run() -> None:
    from study.cluster.request import JobRequest
    from study.running.run import run_study
    from study.scheduling.runtime import make_job_folder_private
    from study.support.display import Display

    class JobLog(Display):
        def announce(self, text: str) -> None:
            print_status(text)

    make_job_folder_private()
    asked = JobRequest.read(Path.cwd())
    # A node that shares the head's temporary folder deletes the job's folder and unpacks it anew,
    # and Tune fails in a working folder that is gone.
    os.chdir(Path.home())
    root = Path.home() / Path(asked.root).expanduser()
    results = run_study(asked.study, root, "auto", asked.tracking_uri, asked.storage, JobLog())
    sys.exit(1 if results.failed else 0)


if __name__ == "__main__":
    check_libraries()
    from study.support.processes.exits import with_exit_codes

    with_exit_codes(run, STATUS_MARK)
