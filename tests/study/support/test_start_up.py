"""The short cuts that a study's start and end take."""

import os
import signal
import sys

import pytest

from study.support.imports import import_alone, postponed_import
from study.support.processes.forks import forked_map


def test_forks_return_results_in_order_whatever_their_size():
    assert forked_map(lambda n: "x" * n, [10**6, 0, 3, 10**5]) == [
        "x" * n for n in (10**6, 0, 3, 10**5)
    ]


def test_the_error_of_a_fork_shows_and_its_death_loses_nothing():
    with pytest.raises(ZeroDivisionError):
        forked_map(lambda n: 1 / n, [1, 0, 2])
    parent = os.getpid()
    assert forked_map(lambda n: n if os.getpid() == parent else os._exit(1), [1, 2]) == [1, 2]


def test_forks_work_in_a_program_that_ignores_its_children():
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert forked_map(str, [1, 2]) == ["1", "2"]
    finally:
        signal.signal(signal.SIGCHLD, before)


def test_a_postponed_module_is_imported_as_soon_as_more_is_asked_of_it(tmp_path, monkeypatch):
    (tmp_path / "slow_module.py").write_text("known = other = 'real'")
    monkeypatch.syspath_prepend(tmp_path)
    with postponed_import("slow_module", known="stand-in"):
        import slow_module

        assert slow_module.known == "stand-in"
    assert "slow_module" not in sys.modules
    assert slow_module.other == "real"
    assert sys.modules.pop("slow_module").known == "real"


def test_a_postponed_package_gives_known_names_and_loads_for_a_submodule(tmp_path, monkeypatch):
    (package := tmp_path / "slow_package").mkdir()
    (package / "__init__.py").write_text("known = 'real'")
    (package / "part.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with postponed_import("slow_package", known="stand-in"):
        from slow_package import known

        assert known == sys.modules["slow_package"].known == "stand-in"
        import slow_package.part
    assert slow_package.known == "real"
    del sys.modules["slow_package"], sys.modules["slow_package.part"]


def test_a_package_stands_in_for_a_compiled_module_that_it_lacks(tmp_path, monkeypatch):
    (package := tmp_path / "plain_package").mkdir()
    (package / "__init__.py").write_text("name = 'exported'")
    monkeypatch.syspath_prepend(tmp_path)
    assert import_alone("plain_package", "_gone").name == "exported"
    del sys.modules["plain_package"]
