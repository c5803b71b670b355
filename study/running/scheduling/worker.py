"""The function that a Tune trial runs on a worker.

All that it makes travels to the driver in its reports, so a worker needs no shared disk and no
route to MLflow.
"""

import traceback
from typing import Any

import ray
from pydantic import TypeAdapter
from ray import tune

from study.settings.trials import Trial
from study.support.environment import collect_garbage_rarely
from study.support.secrets import one_line, redact

_STACK = TypeAdapter(list[Trial])


def configure(stack: list[Trial], cpus: float) -> dict[str, Any]:
    # As text, which Tune neither searches for distributions nor spells out in folder names.
    return {"trials": _STACK.dump_json(stack).decode(), "threads": max(1, int(cpus))}


def train(config: dict[str, Any]) -> None:
    """Reports `news`: "started", some "progress", then "finished" or "crashed"."""

    def send(*news: Any) -> None:
        tune.report({"news": news})

    collect_garbage_rarely()
    try:
        from study.trial import run_stack  # Only workers pay for importing torch.

        send("started")
        trials = _STACK.validate_json(config["trials"])
        finished = run_stack(trials, lambda *state: send("progress", *state), config["threads"])
    except Exception as error:  # Caught, as a trial that raises loses its warm worker.
        send("crashed", one_line(error), redact(traceback.format_exc()))
        return
    for record, _ in finished:
        record.host["node"] = ray.get_runtime_context().get_node_id()[:12]
    send("finished", [(record.dump(), weights) for record, weights in finished])
