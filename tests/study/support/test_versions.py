import shutil
import subprocess
import sys

import pytest

from study.support import versions
from study.support.imports import ROOT

EDIT_WHILE_RUNNING = """
from study.support.versions import ROOT, code_digest, package_digest
(ROOT / "study/trial/new.py").write_text("EDITED = True")
print(code_digest(), package_digest())
"""


@pytest.fixture
def copy(tmp_path):
    for package in ("study", "models", "data"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.pyc"))
    return tmp_path


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("models/mixers/new.py", True),
        ("data/meters.py", True),
        ("study/trial/phases/descent.py", True),
        ("study/settings/catalog/families.py", True),
        ("study/report/figures/maps.py", False),
    ],
)
def test_the_code_digest_follows_the_files_that_compute_a_trial(copy, monkeypatch, name, counts):
    (copy / name).write_text("EDITED = True")
    monkeypatch.setattr(versions, "ROOT", copy)
    assert (versions.code_digest.__wrapped__() != versions.code_digest()) == counts


def test_an_edit_during_a_run_counts_only_for_the_next_run(copy):
    command = [sys.executable, "-c", EDIT_WHILE_RUNNING]
    first, second = (subprocess.check_output(command, cwd=copy, text=True).split() for _ in "12")
    assert first == [versions.code_digest(), versions.package_digest()]
    assert not set(first) & set(second)
