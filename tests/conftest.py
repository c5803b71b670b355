import functools
import io
import os

import pytest
from hypothesis import settings

import study.tracking  # noqa: F401  (quiets MLflow before any test imports it)
from study.report.figures import catalog
from study.settings.catalog import FAMILIES, TASKS
from study.settings.catalog.entries import Family
from study.settings.schema import SETTINGS, all_settings
from study.settings.sections.models import TEACHERS
from study.settings.study_file.study import read_study
from study.support.processes.environment import collect_garbage_rarely

collect_garbage_rarely()
os.environ.setdefault("OMP_NUM_THREADS", "1")  # Tests run side by side, on tiny tensors.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# A developer's own servers must never hear from the tests.
for name in list(os.environ):
    if name.startswith(("AWS_", "RAY_A", "MLFLOW_TRACKING")) or name.lower().endswith("_proxy"):
        del os.environ[name]


@pytest.fixture(autouse=True)
def _coarse_figures(monkeypatch):
    """Render figures once, small, and without their layout, which takes most of a report's time.

    tests/study/report/figures/ checks layouts and PDFs, and commands that tests start write both.
    """

    def render(named):
        name, figure = named
        figure.set_layout_engine(None)
        figure.savefig(png := io.BytesIO(), format="png", dpi=30)
        return catalog.Rendered(name, figure.heading, figure.caption, 8, png.getvalue(), b"")

    monkeypatch.setattr(catalog, "_render", render)


@pytest.fixture(scope="session", autouse=True)
def _own_state(tmp_path_factory):
    """The developer's notes of trusted code stay as they are, and kernels are compiled afresh."""
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(shared / "cache"))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _no_syncing():
    """The tests write thousands of small files, and none needs to outlive a power cut."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(scope="session", autouse=True)
def _plugins_sought_once():
    """Each of Lightning's trainers reads the metadata of every installed package."""
    from lightning_fabric.utilities import registry

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "entry_points", functools.cache(registry.entry_points))
        yield


@pytest.fixture
def written(tmp_path):
    """Writes files beside a study file, and reads that."""

    def written(files, text, *overrides):
        for name, content in (files | {"my.yaml": text}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_study(tmp_path / "my.yaml", overrides)

    return written


@pytest.fixture
def own(written):
    """The short trials of a study with the user's own files, which has passed its rehearsal."""
    from tests.helpers import SHORT, checked_trials

    def own(files, text="teacher.family: ssm\nlearner.family: models.py:Net", *overrides):
        quick = [] if "recipe" in " ".join([text, *overrides]) else ["train.recipe=quick"]
        return checked_trials(written(files, text, *SHORT, *quick, *overrides))

    return own


@pytest.fixture
def extend(monkeypatch):
    """Adds entries to the catalog, or settings to the schema, for the length of a test."""

    def extend(*settings, **entries):
        for name, entry in entries.items():
            monkeypatch.setitem(FAMILIES if isinstance(entry, Family) else TASKS, name, entry)
            if isinstance(entry, Family) and entry.teaches:
                monkeypatch.setitem(TEACHERS, name, entry)
        for key, setting in (all_settings() | {s.key: s for s in settings}).items():
            SETTINGS.pop(key, None)  # so that they keep their order
            SETTINGS[key] = setting

    before = dict(SETTINGS)
    yield extend
    SETTINGS.clear()
    SETTINGS.update(before)
