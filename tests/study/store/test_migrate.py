import json
import shutil

import pytest

import study
from study.store import migrate
from study.store.folder import Folder
from study.store.formats import Damaged, Record
from study.support.imports import ROOT
from tests.helpers import made_up_record, trial

FIXTURES = ROOT / "tests" / "fixtures"


@pytest.mark.parametrize(("stored", "expected"), [(None, 128), (4096, 4096)])
def test_an_automatons_test_has_the_size_of_its_settings_unless_it_stored_one(stored, expected):
    fields = json.loads(made_up_record(trial()).dump())
    fields["measurements"]["metric"] = "error_rate"
    if stored:
        fields["measurements"]["test"]["sequences"] = [stored] * 12
    measured = Record.parse(json.dumps(fields).encode(), "record").measurements
    assert measured.test["sequences"].tolist() == [expected] * 12
    assert measured.fit["sequences"].tolist() == [128] * 4


def test_weights_without_a_checksum_are_damaged_only_if_they_are_torn(tmp_path):
    folder = Folder(shutil.copytree(FIXTURES / "format_1" / "kept", tmp_path / "kept"))
    trial_id = folder.recorded_ids()[0]
    folder.weights_path(trial_id).write_bytes(folder.weights(trial_id, None)[:-1])
    with pytest.raises(Damaged):
        folder.weights(trial_id, None)


def test_a_released_cell_is_known_by_its_default_recipe():
    entry, *_ = Folder(FIXTURES / "format_1" / "kept").manifest().entries
    assert migrate.has_old_default_recipe(entry.settings)
    assert not migrate.has_old_default_recipe(trial().settings)


def test_figures_without_checksums_are_found_by_their_list(tmp_path):
    assert migrate.figures_without_checksums(tmp_path) == []
    (tmp_path / "figures").mkdir()
    (tmp_path / migrate.FIGURE_LIST).write_text("map.png\nmap.pdf\n")
    assert migrate.figures_without_checksums(tmp_path) == ["figures/map.png", "figures/map.pdf"]


@pytest.mark.parametrize("name", ["tokens", "vectors"])
def test_results_of_the_second_release_open_whole(tmp_path, name):
    results = study.load(shutil.copytree(FIXTURES / "release_896f0dc" / name, tmp_path / name))
    assert (len(results.records), results.missing, results.damaged) == (2, 0, [])
