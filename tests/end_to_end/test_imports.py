"""Trials in a Python of their own, which finds our packages in unusual places."""

import os
import subprocess
import sys

from study.support.imports import ROOT


def test_a_trial_runs_without_ray_mlflow_or_optuna_beside_the_users_own_modules(tmp_path):
    (tmp_path / "models.py").write_text("OWNER = 'user'")
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "__init__.py").write_text("OWNER = 'user'")
    script = f"""
import gc, sys
gc.disable()
sys.path.append({str(ROOT)!r})
sys.modules.update(ray=None, mlflow=None, optuna=None)
import models
from study.settings.study_file.study import read_study
from study.settings.trials import Trial
from study.trial import run_stack
cell = read_study("smoke", ["train.steps=2"]).cells[0]
print(run_stack([Trial(cell.settings, 0)])[0].record.steps)
import data, models
print(models.OWNER, data.OWNER)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("[2]\nuser user\n", "")


def test_the_users_code_is_rehearsed_where_a_link_leads_to_our_packages(tmp_path):
    """On many clusters, the path of a home folder passes through a link."""
    (link := tmp_path / "home").symlink_to(ROOT)
    command = [sys.executable, "-c", "from study.cli import main; main()", "run", "--dry-run"]
    done = subprocess.run(
        [*command, link / "examples" / "own_model.yaml", "seeds=1", "data.train_length=2"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(link)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "3 trials, 3 missing" in done.stdout and "also reads" not in done.stdout
