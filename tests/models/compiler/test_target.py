import pytest
import torch

from models.compiler import kernel, target
from models.compiler.kernel import Kernel, compiled_kernels, is_compiled
from models.compiler.loops import vectors


@Kernel
def doubled(y, x):
    for part in vectors(x.shape[0]):
        y[part] = x[part] + x[part]


@pytest.fixture
def run_afresh(monkeypatch):
    """Runs a kernel as a new process would, and returns whether it had to be compiled."""

    def run_afresh():
        compiled, compile_ = [], target._compile
        with monkeypatch.context() as patch:
            patch.setattr(kernel, "_compiled", kernel._compiled.__wrapped__)
            patch.setattr(kernel, "load", target.load.__wrapped__)
            patch.setattr(target, "_compile", lambda *x: compiled.append(x) or compile_(*x))
            doubled(y := torch.empty(19), x := torch.arange(19.0))
        assert torch.equal(y, 2 * x)
        return bool(compiled)

    return run_afresh


def test_machine_code_is_kept_and_a_damaged_file_is_replaced(run_afresh, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert [run_afresh(), run_afresh()] == [True, False]
    (file,) = (tmp_path / "capacity-study" / "kernels").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert [run_afresh(), run_afresh()] == [True, False]


def test_kernels_run_where_no_cache_can_be_written(run_afresh, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert [run_afresh(), run_afresh()] == [True, True]


def test_kernels_serve_only_float32_and_only_where_they_are_asked_for():
    assert not is_compiled(torch.ones(1))
    with compiled_kernels():
        assert is_compiled(torch.ones(1), None)
        assert not is_compiled(torch.ones(1), torch.ones(1).double())
        assert not is_compiled(torch.ones(1, device="meta"))
