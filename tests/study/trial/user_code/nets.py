"""Small models of a user's, written from a few lines, and the trials that use them."""

from dataclasses import replace

from study.settings.trials import Trial
from study.trial import Observer, rehearse

MODEL = """
import collections, itertools, random, types
import numpy as np
import torch
from torch import nn
{top}

class Net(nn.Module):
    def __init__(self, n, m):
        super().__init__()
        {first}
        self.embed = nn.Embedding(n, 6) if {tokens} else nn.Linear(n, 6)
        self.out = nn.Linear(6, m)
        {built}

    def forward(self, x):
        h = self.embed(x)
        {called}
        return {returned}

    {methods}
"""
COMMON = """
learner.family: net.py:Net
train: {recipe: quick, optimizer: adamw, steps: 4, batch_size: 8, warmup: 0}
eval.sequences: 16
"""
ON_VECTORS = "data: {task: running_sum, dim: 2, train_length: 4}\neval.length: 12"
ON_ITSELF = "teacher.family: net.py:Net\ndata: {dim: 2, train_length: 4}\neval.length: 12"
ON_TOKENS = "data: {task: copy, train_length: 3}\neval.length: 5"
PARTS = dict.fromkeys(("top", "first", "built", "called", "methods"), "")


def source(tokens=False, returned="self.out(h)", **parts):
    """`built` and `called` end the constructor and come before the return of `forward`."""
    lines = {k: x.replace("\n", "\n        ") for k, x in parts.items() if k in ("built", "called")}
    return MODEL.format(**PARTS | parts | lines, tokens=tokens, returned=returned)


def study_of(written, *overrides, tokens=False, teaches=False, **parts):
    text = COMMON + (ON_TOKENS if tokens else ON_ITSELF if teaches else ON_VECTORS)
    return written({"net.py": source(tokens, **parts)}, text, *overrides)


def trial_of(written, *overrides, **parts):
    """Its trial of seed 0, which has not been rehearsed."""
    study = study_of(written, *overrides, **parts)
    return Trial(study.cells[0].settings, 0).with_attachments(study.context.attachments)


def checked(made):
    """The warnings of a trial that passes the checks before training."""
    return rehearse(made, trains=False)


def changed(made, changes):
    return replace(made, settings=made.settings | changes)


class Keeping(Observer):
    checkpoint_seconds = 0

    def __init__(self):
        self.checkpoints, self.untested, self.warnings = [], [], []

    def saved(self, checkpoints):
        self.checkpoints += checkpoints

    def trained(self, untested):
        self.untested += untested

    def warn(self, text):
        self.warnings.append(text)
