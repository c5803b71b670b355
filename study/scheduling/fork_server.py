"""The program that imports what trials need once, and forks each worker of a local Ray.

The imports take seconds. Here they run while the driver starts Ray, and all workers share their
memory. Its arguments are the descriptor of a listening socket, and whether there is user code.
"""

import gc
import marshal
import os
import runpy
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

from study.scheduling.own_ray.preparation import USERS_HOME
from study.scheduling.worker_imports import import_trial_package
from study.support.processes.environment import (
    collect_garbage_rarely,
    environment,
    without_collection,
)


def main() -> None:
    listener = socket.socket(fileno=int(sys.argv[1]))
    collect_garbage_rarely()
    # A pool of threads would not survive a fork. Each trial asks for its own.
    with without_collection(), environment({"OMP_NUM_THREADS": "1"}):
        import study.scheduling.worker  # noqa: F401

        with environment({"HOME": os.environ[USERS_HOME]}):
            import_trial_package(user_code=sys.argv[2] == "True")
        gc.freeze()  # A collection in a fork would write to these objects, and so copy them.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # No one waits for the forks.
    while True:
        launcher, _ = listener.accept()
        with launcher:
            if not os.fork():
                listener.close()
                return _become_worker(launcher)


def _become_worker(launcher: socket.socket) -> None:
    """Take on what Ray gave the launcher, and run Ray's program for a worker."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)  # Ray ends a worker's whole group.
    _, outputs, _, _ = socket.recv_fds(launcher, 1, 2)
    for descriptor, output in enumerate(outputs, 1):
        os.dup2(output, descriptor)
        os.close(output)
    sys.argv, variables, folder, process = marshal.load(launcher.makefile("rb"))
    os.environ.update(variables)
    os.chdir(folder)
    with suppress(OSError):  # Ray makes a worker the first that the kernel ends for memory.
        score = Path(f"/proc/{process}/oom_score_adj").read_text()
        Path("/proc/self/oom_score_adj").write_text(score)
    launcher.sendall(b".")
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
