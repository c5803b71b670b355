"""Our round, in a process that imports what a worker imports, so that its memory is a worker's."""

from study.scheduling.worker_imports import import_trial_package

import_trial_package(user_code=False)

from benchmarks.cases import our_round  # noqa: E402, F401
