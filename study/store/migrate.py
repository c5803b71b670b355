"""What earlier releases stored otherwise than this one does, and how to read it.

A field that a release did not write needs no code here, as it has a default in formats.py.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors

from study.settings.datasets.splits import split_of
from study.settings.dotted import Settings
from study.settings.resolve import resolve
from study.settings.schema import SETTINGS
from study.settings.user_files.attachments import Attachment

# Release 5354fe0 listed its figures in this file, without checksums.
FIGURE_LIST = "figures/.written"


def upgrade_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the JSON fields of a stored file as this release would have written them."""
    measured = fields.get("measurements")
    # Up to release 896f0dc, the size of an automaton's test stood only in the settings.
    if measured and measured["metric"] == "error_rate":
        for curves in (measured["fit"], measured["test"]):
            if "sequences" not in curves:
                curves["sequences"] = [fields["settings"]["eval.sequences"]] * len(curves["error"])
    return fields


def complete_settings(stored: Settings) -> Settings:
    """Return a stored cell with the settings that later releases have added.

    They take their neutral values, and not their defaults: the trial ran without them. Only those
    that change no computation, such as a tolerance, take their defaults.
    """
    neutral = {key: setting.neutral for key, setting in SETTINGS.items() if setting.in_id}
    return resolve(neutral | stored)


def upgrade_cell(stored: Settings, attachments: dict[str, Attachment]) -> Settings:
    """Return the settings of a manifest's entry as the tables show them."""
    cell = complete_settings(stored)
    # Release 896f0dc tested on all of a test file, also on the inputs that training had seen.
    if cell.get("data.test_file"):
        cell["eval.overlap"] = len(split_of(cell, attachments).seen_test) - cell["eval.left_out"]
    return cell


def has_old_default_recipe(stored: Settings) -> bool:
    """Return whether the recipe is "default", as releases up to 896f0dc stored today's "quick"."""
    return bool(stored["train.recipe"] == "default")


def earlier_layers(stored: Settings) -> list[str]:
    """Return the overrides that give a cell the layers it had up to 896f0dc, if it needs any."""
    keys = (f"{model}.{name}" for model in ("teacher", "learner") for name in ("form", "slopes"))
    then, now = complete_settings(stored), resolve(stored)
    return [f"{key}={then[key]}" for key in keys if then.get(key) != now.get(key)]


def are_complete_weights(content: bytes) -> bool:
    """Return whether weights can be parsed. Release 5354fe0 stored no checksum to tell more."""
    with suppress(safetensors.SafetensorError):
        safetensors.deserialize(content)
        return True
    return False


def figures_without_checksums(folder: Path) -> list[str]:
    """Return the paths, within a study's folder, of the figures that release 5354fe0 wrote."""
    listing = folder / FIGURE_LIST
    return [f"figures/{name}" for name in listing.read_text().split()] if listing.exists() else []


def is_old_run_name(name: str, family: str, settings: Iterable[str]) -> bool:
    """Return whether release 5354fe0 gave an MLflow run this name: family, settings and seed."""
    keys = {end for key in settings for end in (key, *key.split(".", 2)[1:], key.partition(".")[2])}
    key = "|".join(map(re.escape, ["T", *keys]))
    form = rf"summary|{re.escape(family)}( ({key})=\S+)* seed=\d+( \((control|candidate)\))?"
    return bool(re.fullmatch(form, name))


def user_lines_of_old_note(note: str, is_ours: Callable[[str], bool]) -> list[str]:
    """Return a summary's note without the indented findings and question of release 5354fe0."""
    findings = r"(?m)^ {4}(Of \d|No trial |Only cells ).*(\n\n {4}[^\s-].*\.$)*"
    lines = re.sub(findings, "", note, count=1).splitlines()
    return [line for line in lines if not (line.startswith("    ") and is_ours(line.strip()))]


def lacks_checksum(weights_sha256: str | None) -> bool:
    """Return whether a record notes no checksum of its weights, as those of release 5354fe0 do."""
    return not weights_sha256
