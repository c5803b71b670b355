"""Spreading pure Python work over the cores."""

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import TypeVar, cast

from study.support import machine

Item = TypeVar("Item")
Result = TypeVar("Result")


def forked_map(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map `work`, which must have no side effects, over the items, each in a fork of its own.

    Where a fork gives no result, the work is done again here, so that its error shows. A pool of
    `multiprocessing` would pickle the items, outlive a killed parent, and not start in a worker.
    """
    if sys.platform != "linux" or (cores := machine.cores()) == 1:  # macOS does not fork safely.
        return list(map(work, items))
    results: dict[int, Result] = {}
    running: dict[Connection, tuple[int, Item, int]] = {}  # the number, the item, the process

    def collect(until: int) -> None:
        while len(running) > until:
            for pipe in cast(list[Connection], wait(list(running))):
                number, item, process = running.pop(pipe)
                with suppress(EOFError, OSError), pipe:
                    results[number] = pipe.recv()
                with suppress(ChildProcessError):  # The caller's program may ignore SIGCHLD.
                    os.waitpid(process, 0)
                if number not in results:
                    results[number] = work(item)

    for number, item in enumerate(items):
        collect(cores - 1)
        pipe, process = _fork(work, item)
        running[pipe] = number, item, process
    collect(0)
    return [results[number] for number in sorted(results)]


def _fork(work: Callable[[Item], object], item: Item) -> tuple[Connection, int]:
    receiving, sending = multiprocessing.Pipe(duplex=False)
    # An interruption must not reach the fork, which would then run the rest of our program.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        # Python warns of forking beside other threads. The fork takes none of their locks.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            process = os.fork()
        if not process:
            try:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                receiving.close()
                sending.send(work(item))
            finally:
                os._exit(0)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    sending.close()
    return receiving, process
