"""What a GPU would upset, as far as a CPU can show it."""

import subprocess
import sys

import pytest
import torch

from study.settings.spec import Spec
from study.support.errors import is_out_of_gpu_memory
from study.support.imports import ROOT
from study.trial.host import CPU, GPU, trial_environment, why_no_gpu
from study.trial.phases.optimizers import AdamW, Soap
from study.trial.state import State
from tests.helpers import trial
from tests.study.trial.phases.test_optimizers import STEADY, take_step


def test_a_gpu_that_torch_does_not_list_has_a_reason():
    assert torch.cuda.is_available() or why_no_gpu()


def test_a_gpu_is_asked_for_deterministic_kernels_only_during_a_trial():
    def asked():
        return torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.deterministic

    with trial_environment(trial(), device=GPU):
        assert asked() == (True, True)
        with pytest.warns(UserWarning, match="does not have a deterministic"):
            assert torch.zeros(2).put_(torch.tensor([0]), torch.ones(1)).tolist() == [1, 0]
    assert asked() == (False, False)


def test_fused_attention_is_off_only_during_a_trial_on_a_gpu():
    with trial_environment(trial(), device=GPU):
        assert not torch.backends.cuda.mem_efficient_sdp_enabled()
    assert torch.backends.cuda.mem_efficient_sdp_enabled()


def test_tuning_a_gpu_does_not_import_the_compiler():
    code = """
import sys
from study.scheduling.worker_imports import import_trial_package
import_trial_package(user_code=False)
from study.trial.host import tuned_gpu
with tuned_gpu():
    assert not {"sympy", "torch._inductor"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)


def test_a_full_gpu_is_told_from_other_errors():
    wrapped = ValueError("the learner failed")
    wrapped.__cause__ = torch.OutOfMemoryError()
    cublas = RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`")
    driver = torch.AcceleratorError("CUDA error: out of memory")
    assert all(map(is_out_of_gpu_memory, (wrapped, cublas, driver)))
    assert not any(map(is_out_of_gpu_memory, (MemoryError(), RuntimeError("CUDA error: assert"))))


@pytest.mark.parametrize(
    "allow",
    [
        "torch.set_float32_matmul_precision('high')",
        "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True",
        "torch.backends.fp32_precision = 'tf32'",
        "torch.backends.cudnn.rnn.fp32_precision = 'tf32'",
    ],
)
def test_float32_stays_float32_whatever_a_users_module_allowed(allow):
    exec(allow)
    State([Spec.of(trial())], CPU)
    cudnn = torch.backends.cudnn
    for kernels in (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn):
        assert kernels.fp32_precision != "tf32"


@pytest.mark.parametrize("kind", [AdamW, Soap])
def test_weights_that_a_module_moves_to_other_memory_still_train(kind):
    """cuDNN's `flatten_parameters` moves them so."""

    def trained(moves_at):
        weight = torch.nn.Parameter(torch.arange(6.0).view(1, 2, 3))
        optimizer = kind([(weight, (2, 3))], STEADY, [0.1], exempt=())
        for step in range(5):
            if step in moves_at:
                weight.data = weight.data.clone()
            optimizer.zero_grad()
            weight.square().sum().backward()
            take_step(optimizer)
        return weight.detach()

    assert trained(()).max() < 4.9
    assert trained((0,)).equal(trained(())) and trained(range(5)).equal(trained(()))
