"""Playing a tape as one CUDA graph, as launching a small kernel takes longer than running it.

A graph holds the tape's own kernels, and advances the generators as they would. It cannot hold work
that the CPU does, nor a call that waits for the GPU.
"""

import gc
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import torch

from study.trial.replay.calls import Call
from study.trial.replay.tape import Tape


def as_graph(tape: Tape) -> Call | None:
    """Return a call that plays a GPU's tape as a graph, or None if it waits for the GPU.

    It may play the tape, or a part of it, so the caller must restore what the tape changes.
    """
    with _on_side_stream():
        # A capture that fails would leave the generators unusable, so the tape is tried first. That
        # also lets cuBLAS make its workspace for this stream outside the graph's memory.
        if _waits_for_gpu(tape):
            return None
        graph = torch.cuda.CUDAGraph()
        for generator in tape.generators:
            graph.register_generator_state(generator)
        with _capturing(graph):
            tape.play()
    return graph.replay


def _waits_for_gpu(tape: Tape) -> bool:
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch calls this mode a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        tape.play()
    except RuntimeError as error:
        if "synchronizing" not in str(error):
            raise
        return True
    finally:
        torch.cuda.set_sync_debug_mode(mode)
    return False


@cache
def _side_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()  # Only one, as cuBLAS keeps a workspace for each.


@contextmanager
def _on_side_stream() -> Iterator[None]:
    """Leave the default stream, which cannot be captured, and keep the order of the work."""
    usual, side = torch.cuda.current_stream(), _side_stream()
    side.wait_stream(usual)
    try:
        with torch.cuda.stream(side):
            yield
    finally:
        usual.wait_stream(side)


@contextmanager
def _capturing(graph: torch.cuda.CUDAGraph) -> Iterator[None]:
    with ExitStack() as undo:
        if gc.isenabled():  # Freeing an earlier graph would end the capture.
            gc.disable()
            undo.callback(gc.enable)
        graph.capture_begin(capture_error_mode="thread_local")
        undo.callback(graph.capture_end)
        yield
