import shutil

import pytest

from study.support import versions
from study.support.imports import ROOT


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
def test_the_code_digest_follows_the_files_that_compute_a_trial(
    tmp_path, monkeypatch, name, counts
):
    before = versions.code_digest()
    for package in ("study", "models", "data"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("*.pyc"))
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("EDITED = True")
    monkeypatch.setattr(versions, "ROOT", tmp_path)
    assert (versions.code_digest.__wrapped__() != before) == counts
