"""A trial's id follows the files that its code reads, though the study does not declare them."""

import importlib
import json
import sys
import uuid

import pytest
import safetensors.torch
import torch

import study
from study import StudyError
from study.store.folder import Folder
from study.trial import refusing_unknown_reads, run_stack
from tests import helpers
from tests.helpers import SHORT, checked_trials, rehearsed, stored_study

MODEL = """
import os, pathlib, safetensors.torch, torch
from torch import nn
{top}

def Net(n, m):
    size = {size}
    return nn.Sequential(nn.Linear(n, size), nn.Linear(size, m))
"""
STUDY = "teacher.family: ssm\ndata.dim: 1\ntrain.recipe: quick\nseeds: 1\n"
NET = STUDY + "learner.family: net.py:Net\n"


def net(size, top=""):
    return {"net.py": MODEL.format(top=top, size=size)}


def tensor(size):
    return safetensors.torch.save({"w": torch.zeros(size)})


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Writes a package that Python finds as it finds an editable one, and forgets its import."""
    name = f"lab_{uuid.uuid4().hex}"

    def package(size, under="src"):
        (folder := tmp_path / under / name).mkdir(parents=True, exist_ok=True)
        (folder / "__init__.py").write_text("")
        (folder / "sizes.py").write_text(f"SIZE = {size}")
        (folder / "net.py").write_text(MODEL.format(top="from .sizes import SIZE", size="SIZE"))
        monkeypatch.syspath_prepend(folder.parent)
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        importlib.invalidate_caches()
        for module in [module for module in sys.modules if module.startswith(name)]:
            del sys.modules[module]
        return name

    return package


@pytest.mark.parametrize("reference", ["net.py:Net", "{}.net:Net"])
def test_an_edited_helper_in_an_editable_package_gives_a_new_trial(own, package, reference):
    def id_with(size):
        name = package(size)
        files = net("SIZE", f"from {name}.sizes import SIZE")
        return own(files, STUDY + f"learner.family: {reference.format(name)}")[0].id

    assert id_with(3) == id_with(3) != id_with(4)


@pytest.mark.parametrize(("origin", "follows"), [({"dir_info": {}}, True), (None, False)])
def test_an_installed_package_counts_if_it_was_built_from_a_folder(
    own, package, tmp_path, origin, follows
):
    def id_with(size):
        name = package(size, "site-packages")
        (info := tmp_path / "site-packages" / f"{name}-1.dist-info").mkdir(exist_ok=True)
        (info / "RECORD").write_text(f"{name}/sizes.py,,\n")
        if origin:
            (info / "direct_url.json").write_text(json.dumps(origin))
        return own(net("SIZE", f"from {name}.sizes import SIZE"), NET)[0].id

    assert (id_with(3) != id_with(4)) == follows


@pytest.mark.parametrize(
    ("size", "before", "after"),
    [
        (
            "len(safetensors.torch.load_file('w.safetensors')['w'])",
            {"w.safetensors": tensor(2)},
            {"w.safetensors": tensor(3)},
        ),
        (
            "len(safetensors.torch.load_file(os.path.join('saved', f'{n}.safetensors'))['w'])",
            {"saved/1.safetensors": tensor(2)},
            {"saved/1.safetensors": tensor(3)},
        ),
        ("len(os.listdir('parts'))", {"parts/a": ""}, {"parts/b": ""}),
        ("2 + os.path.exists('more.txt')", {}, {"more.txt": ""}),
    ],
)
def test_what_python_does_not_open_counts_too(own, size, before, after):
    assert own(net(size) | before, NET)[0].id != own(after, NET)[0].id


def test_a_memory_map_counts(own):
    files = net("int(numpy.memmap('table')[0])", "import numpy")
    assert own(files | {"table": b"\2"}, NET)[0].id != own({"table": b"\3"}, NET)[0].id


def test_a_cache_that_the_code_builds_and_then_reads_counts(own, tmp_path):
    top = f"CACHE = pathlib.Path({str(tmp_path / 'cache')!r})"
    files = net("(CACHE.exists() or CACHE.write_text('2')) and int(CACHE.read_text())", top)
    assert own(files, NET)[0].id == own({}, NET)[0].id != own({"cache": "3"}, NET)[0].id


def test_a_file_that_the_code_writes_does_not_count(own, tmp_path):
    log = f"open({str(tmp_path / 'log')!r}, 'a').write('x') + 0 * len(open('log').read())"
    assert own(net(log) | {"log": ""}, NET)[0].id == own({}, NET)[0].id


def test_what_torchs_compiler_reads_is_no_file_of_the_users(own, tmp_path):
    (tmp_path / "generated.py").write_text("SIZE = 2")
    load = (
        f"torch._inductor.codecache.PyCodeCache.load_by_key_path('key', {str(tmp_path)!r} + NAME)"
    )
    top = "import torch._inductor.codecache\nNAME = '/generated.py'"
    (made,) = own(net(f"{load}.SIZE", top), NET)
    assert made.user_code[0].reads == {}


def test_one_models_files_do_not_count_for_another(own):
    files = net("int(open('size').read())") | {"other.py": net(2)["net.py"]}
    text = STUDY + "grid.learner.family: [net.py:Net, other.py:Net]"
    first, second = (own(files | {"size": size}, text) for size in "34")
    assert [a.id == b.id for a, b in zip(first, second, strict=True)] == [False, True]


@pytest.fixture
def stored(written, tmp_path):
    read = written(net("int(open('size').read())") | {"size": "3"}, NET, *SHORT)
    return stored_study(tmp_path / "results", rehearsed(read), checked_trials(read))


def test_a_finished_study_needs_no_rehearsal_until_such_a_file_changes(
    stored, written, monkeypatch
):
    folder = Folder(stored.path)
    with monkeypatch.context() as patch:
        patch.setattr(helpers, "rehearse", None)
        assert checked_trials(written({}, NET, *SHORT), folder)[0].id in stored.records
    assert checked_trials(written({"size": "4"}, NET, *SHORT), folder)[0].id not in stored.records


def test_a_stored_learner_opens_only_with_the_files_that_it_read(stored, tmp_path):
    assert study.evaluate(stored.path, quiet=True).fit_nmse[0] == stored.table.fit_nmse[0]
    (tmp_path / "size").write_text("4")
    with pytest.raises(StudyError, match="size has changed since"):
        study.evaluate(stored.path, quiet=True)


def test_a_file_that_is_edited_in_the_run_fails_the_trial(own, tmp_path):
    (made,) = own(net("int(open('size').read())") | {"size": "3"}, NET)
    (tmp_path / "size").write_text("4")
    with (
        refusing_unknown_reads(made),
        pytest.raises(RuntimeError, match="edited while the study ran"),
    ):
        run_stack([made])


@pytest.mark.parametrize(
    ("late", "cure"),
    [
        ("int(open('size').read())", "list it under files"),
        ("int(open('{folder}/size').read())", "list it under files"),
        ("__import__('{package}.sizes').sizes.SIZE", "import it at the top"),
    ],
)
def test_a_file_that_the_rehearsal_did_not_read_fails_the_trial(
    own, package, tmp_path, monkeypatch, late, cure
):
    size = late.format(folder=tmp_path, package=package(3)) + " if 'LATE' in os.environ else 2"
    files = net(size) | {"size": "3"}
    (made,), (declaring,) = own(files, NET), own(files, NET + "files: [size]")
    monkeypatch.setenv("LATE", "1")
    with refusing_unknown_reads(made), pytest.raises(RuntimeError, match=cure):
        run_stack([made])
    if "files" in cure:
        with refusing_unknown_reads(declaring):
            assert run_stack([declaring])[0].record.measurements
