"""The program of a study's jobs. Its argument is "driver" or "worker"."""

import importlib
import signal
import sys

if __name__ == "__main__":
    # SLURM sends SIGTERM to every process of a job, and Ray's must live on until trials have saved.
    # So it is blocked, before any thread or child starts, and `ending.py` waits for it.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    importlib.import_module(f"study.cluster.slurm.{sys.argv[1]}").main()
