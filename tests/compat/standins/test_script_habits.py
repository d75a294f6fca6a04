"""What training scripts commonly do around the model: their imports, their questions and their slips."""

import argparse
import io
import warnings

import pytest
import torch
import torch.nn.functional as F
import torch_npu
from apex import amp
from torch import nn
from torchvision import models

from minitensor.testing import isolated


def test_the_imports_at_the_top_of_imagenet_scripts():
    exec(
        "import torch.multiprocessing as mp, torch.onnx, torch.utils.model_zoo, torchvision.models\n"
        "from apex.parallel import DistributedDataParallel\n"
        "from apex.fp16_utils import *\n"
        "from apex.multi_tensor_apply import multi_tensor_applier\n"
        "assert mp.cpu_count() and multi_tensor_applier.available == torch.cuda.is_available()",
        {},
    )


def test_scripted_and_labelled_code_runs_eagerly():
    @torch.jit.script
    @torch.autograd.profiler.record_function("double")
    def double(x):
        assert not torch.jit.is_scripting()
        return 2 * x

    assert double(torch.ones(1)).item() == 2
    assert nn.parallel.data_parallel(nn.ReLU(), torch.tensor([-1.0, 3])).tolist() == [0, 3]


def test_questions_about_the_machine(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,3")
    with isolated("gpu"):
        assert not torch.xpu.is_available() and not torch.mps.is_available()
        assert (torch.cuda.device_count(), torch.cuda.get_device_properties(0).major) == (2, 8)
        assert torch.npu.get_device_properties(0).name == "Ascend910B1"
        torch.ones(1).npu().record_stream(torch.npu.default_stream())


def test_only_an_npu_takes_int32_labels():
    logits, labels = torch.tensor([[0.0, 0.0]]), torch.tensor([1], dtype=torch.int32)
    assert F.cross_entropy(logits.npu(), labels.npu()).item() == pytest.approx(0.693147)
    with pytest.raises(RuntimeError, match="Long or Byte"):
        F.cross_entropy(logits, labels)


def test_a_type_that_was_declared_safe_loads_without_a_warning(request):
    request.addfinalizer(torch.serialization.clear_safe_globals)
    torch.save(argparse.Namespace(lr=1), file := io.BytesIO())
    torch.serialization.add_safe_globals([argparse.Namespace])
    with warnings.catch_warnings(action="error"):
        assert torch.load(file).lr == 1


def test_a_backward_pass_outside_scale_loss_is_pointed_out_at_o2():
    with isolated("ascend910b"):
        model = nn.Linear(1, 1).npu()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        amp.initialize(model, optimizer, opt_level="O2", verbosity=0)
        model(torch.ones(1).npu()).backward()
        with pytest.warns(UserWarning, match="inside amp.scale_loss"):
            optimizer.step()


@pytest.mark.parametrize(
    ("slip", "error", "words"),
    [
        (lambda p: torch.optim.SGD(p, "1e-3"), TypeError, r"lr must be a number.*float\(\)"),
        (lambda p: torch.optim.Adam(p, betas=0.9), ValueError, "betas: 0.9.*a pair"),
        (lambda p: p[0].gather(0, torch.tensor([-1])), RuntimeError, "gather: index -1"),
        (lambda p: p[0].cuda(), RuntimeError, "TORCH_TRANSFER_TO_NPU"),
        (lambda p: torch_npu.npu.enable_deterministic_with_backward(1), TypeError, "torch.tensor"),
        (lambda p: amp.initialize(nn.ReLU(), loss_scale="auto", verbosity=0), ValueError, "loss_scale must"),
    ],
)
def test_slips_are_explained(slip, error, words):
    with isolated("ascend910b"), pytest.raises(error, match=words):
        slip([torch.ones(2, requires_grad=True)])


def test_an_architecture_that_we_lack_is_still_among_a_scripts_choices():
    assert callable(models.__dict__["densenet121"]) and "densenet121" not in dir(models)
    with pytest.raises(NotImplementedError, match="densenet121"):
        models.__dict__["densenet121"]()


def test_what_a_librarys_own_loss_asks():
    assert [nn._reduction.get_enum(each) for each in ("none", "mean", "sum")] == [0, 1, 2]
    with pytest.warns(UserWarning, match="reduction"):
        assert nn._reduction.legacy_get_string(False, None) == "sum"
    assert torch.ones(1).is_signed() and not torch.ones(1, dtype=torch.uint8).is_signed()


@pytest.mark.parametrize("module", [torch.cuda, torch.npu], ids=["cuda", "npu"])
def test_the_housekeeping_that_scripts_do_around_a_device(module):
    with isolated("gpu"):
        module.init()
        assert module.is_initialized()
        module.set_per_process_memory_fraction(0.5)
        module.ipc_collect()
        module.manual_seed(7)
        assert module.initial_seed() == 7
        assert module.memory_stats()["allocated_bytes.all.peak"] == module.memory_cached() == 0
        assert ":0 is simulated" in module.memory_summary()
        with pytest.raises(ValueError, match="fraction value: 2"):
            module.set_per_process_memory_fraction(2)
