"""Importing `study.trial` in a worker, without the large modules that its trials will not use."""

import importlib
import sys
from typing import Any

from study.support.imports import postponed_import


def import_trial_package(user_code: bool) -> None:
    """Import `study.trial`. For a study with `user_code`, Lightning and torch stay as they are."""
    if "study.trial" in sys.modules:
        return
    if user_code:  # torchmetrics would import these, for metrics of speech and text.
        first = postponed_import("scipy.signal", hamming=None)
        second = postponed_import("transformers", AutoModel=None, AutoTokenizer=None)
    else:  # Lightning only asks whether our modules are of these classes, which they never are.
        _remove_dynamo_wrappers(importlib.import_module("torch"))
        first = postponed_import(
            "torch._dynamo", disable=_unwrapped, **_empty_classes("OptimizedModule")
        )
        second = postponed_import("torchmetrics", **_empty_classes("Metric", "MetricCollection"))
    with first, second:
        importlib.import_module("study.trial")


def _empty_classes(*names: str) -> dict[str, type]:
    return {name: type(name, (), {}) for name in names}


def _unwrapped(function: Any = None, *options: object, **named: object) -> Any:
    """Stand in for a decorator, with or without options, and leave the function as it is."""
    return function or _unwrapped


def _remove_dynamo_wrappers(torch: Any) -> None:
    """Remove the wrappers that hide a function from torch.compile, as they would import it."""
    torch._disable_dynamo = _unwrapped
    optimizer = torch.optim.Optimizer
    for name, method in list(vars(optimizer).items()):
        if (code := getattr(method, "__code__", None)) and code.co_filename.endswith("_compile.py"):
            setattr(optimizer, name, method.__wrapped__)
