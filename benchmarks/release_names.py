"""Our round as the release takes it. Its modules get today's names, so that `cases` can run it."""

import sys
from pathlib import Path
from types import SimpleNamespace

from study.running.scheduling.stacks import deal

from study.settings import resources, study_file
from study.support.imports import postponed

assert Path(resources.__file__).is_relative_to(Path.cwd()), "this is not the release's code"
sys.modules["study.scheduling.stacks"] = SimpleNamespace(group_into_stacks=deal)
sys.modules["study.settings.study_file.resources"] = resources
sys.modules["study.settings.study_file.study"] = study_file

# The release's workers leave these modules out too.
with (
    postponed("scipy.signal", hamming=None),
    postponed("transformers", AutoModel=None, AutoTokenizer=None),
):
    from benchmarks.cases import our_round  # noqa: F401
