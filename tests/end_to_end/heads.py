"""Starting a cluster's head on loopback, and sending it commands."""

import os
import secrets
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tests.end_to_end.harness import answers, free_port

# Without a launcher's file in its home, a head asks cloud metadata addresses who hosts it.
NO_NODE_TYPES = "provider: {type: local}"


@contextmanager
def head(sandbox, command, ready, env=None):
    """`command(scratch, port)` starts it, with its dashboard on that port, and prints `ready`."""
    home, port = sandbox.path / "head", free_port()
    home.mkdir()
    launcher_file = home / "ray_bootstrap_config.yaml"
    launcher_file.write_text(NO_NODE_TYPES)
    token = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
    env = (env or {}) | {
        "HOME": str(home),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "off",
        "RAY_health_check_period_ms": "1000",
    }
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        # Ray notes the address in RAY_TMPDIR/ray, and a job looks for it in the head's folder.
        ray = sandbox.start(command(scratch, port), env | token | {"RAY_TMPDIR": scratch})
        ray.wait_until(lambda: ready in ray.output and answers(port), "its dashboard")
        address = f"http://127.0.0.1:{port}"

        def ask(*arguments, env=None):
            return sandbox.cli(*arguments, "--address", address, env=token | (env or {}))

        yield SimpleNamespace(
            address=address,
            token=token["RAY_AUTH_TOKEN"],
            ray=ray,
            ask=ask,
            launcher_file=launcher_file,
            results=home / "capacity-study" / "results",
            logs=Path(scratch, "ray", "session_latest", "logs"),
        )
        ray.kill()
