"""Turning LLVM's text into machine code for this processor, and keeping that code on disk."""

import ctypes
import hashlib
import os
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import llvmlite
from llvmlite import binding as llvm

SYMBOL = "@kernel"  # the name of the one function in a kernel's text
_CHECKSUM_BYTES = 32


class Target(NamedTuple):
    processor: str
    features: str

    @property
    def lanes(self) -> int:
        """The float32 values in a vector. A processor with shorter ones uses several for each."""
        return 16 if "+avx512f" in self.features else 8


@cache
def host() -> Target:
    return Target(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(home, "capacity-study", "kernels")


@cache
def load(text: str, target: Target) -> Callable[[object], None]:
    """Return the function that the text defines, which takes the address of its arguments."""
    name = "k" + hashlib.sha256(repr((text, target, llvmlite.__version__)).encode()).hexdigest()
    path = cache_folder() / name
    if (code := _read(path)) is None:
        code = _compile(text.replace(SYMBOL, f"@{name}"), target)
        _write(path, code)
    engine = _engine(target)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address(name))


def _machine(target: Target) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    architecture = llvm.Target.from_triple(llvm.get_process_triple())
    return architecture.create_target_machine(target.processor, target.features, opt=2, jit=True)


_shared_machine = cache(_machine)  # An engine owns its machine, so `_engine` makes another.


@cache
def _engine(target: Target) -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(target))


def _compile(text: str, target: Target) -> bytes:
    machine, module = _shared_machine(target), llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = False  # The kernels do both themselves.
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    return bytes(machine.emit_object(module))


def _read(path: Path) -> bytes | None:
    """Return stored code, unless it is missing or damaged."""
    with suppress(OSError):
        stored = path.read_bytes()
        checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(code).digest() == checksum:
            return code
    return None


def _write(path: Path, code: bytes) -> None:
    with suppress(OSError):  # Without a cache, each process compiles for itself.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = path.with_name(uuid.uuid4().hex)
        partial.write_bytes(hashlib.sha256(code).digest() + code)
        partial.replace(path)
