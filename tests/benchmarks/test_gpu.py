"""The benchmark of the GPU, with the CPU in its place."""

import pytest

from benchmarks import gpu
from benchmarks.cases import CPU, Case


@pytest.fixture
def short(monkeypatch):
    wanted = [(name, settings) for name, settings in gpu.checks() if name == "ssm, bare"]
    monkeypatch.setattr(gpu, "checks", lambda: wanted)
    monkeypatch.setattr(gpu, "RATED", [Case("ssm", 2)])
    monkeypatch.setattr(gpu, "STACK_SIZES", (2,))
    monkeypatch.setattr(gpu, "TIMED", Case("transformer", 4, 8))
    monkeypatch.setattr(gpu, "STEPS", {"Small": (2, {})})


def test_it_checks_and_rates_a_device(short, capsys):
    gpu.main(CPU)
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
    assert ["ssm, bare", "0e+00", "0e+00", "passes"] in rows
    assert any(row[0] == "Small" and float(row[-1]) > 0 for row in rows)
    assert rows[-1][0] == "ssm-teacher-T2" and float(rows[-1][1].replace(",", "")) > 0


def test_it_fails_where_the_device_gives_other_numbers(short, monkeypatch, capsys):
    real, factors = gpu.outputs_and_gradients, iter([1, 1.001])

    def scaled(*arguments):
        factor = next(factors)
        return [x * factor for x in real(*arguments)]

    monkeypatch.setattr(gpu, "outputs_and_gradients", scaled)
    with pytest.raises(SystemExit, match="ssm, bare"):
        gpu.main(CPU)
    assert "differs from the CPU" in capsys.readouterr().out


def test_it_is_skipped_without_a_gpu(monkeypatch, capsys):
    monkeypatch.setattr(gpu, "why_no_gpu", lambda: "no driver")
    gpu.main()
    assert "Skipped" in capsys.readouterr().out
