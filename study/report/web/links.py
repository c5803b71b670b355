"""The links from a written report to its MLflow experiment."""

import json
import re

from study.tracking.target import RunsPage


def relink(html: bytes, runs: RunsPage) -> bytes:
    """Return the page with its links at that experiment, unless they lead to another server."""
    start = f'"mlflow":{{"address":{json.dumps(runs.address)},"experiment":"'.encode()
    return re.sub(re.escape(start) + rb"\d+", lambda _: start + runs.experiment.encode(), html)
