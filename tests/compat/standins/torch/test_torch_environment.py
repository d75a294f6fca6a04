"""The variables that hide devices or choose a float mode, and when they are read."""

import importlib.metadata
import subprocess
import sys

import pytest
import torch
import torch_npu
import torchvision

from minitensor._errors import UpstreamWarning
from minitensor.testing import isolated

VISIBLE = {"cuda": "CUDA_VISIBLE_DEVICES", "npu": "ASCEND_RT_VISIBLE_DEVICES"}


@pytest.fixture(autouse=True)
def _a_machine_with_both():
    with isolated("gpu"):
        yield


@pytest.mark.parametrize(
    ("text", "cuda", "npu"),
    [
        ("", 0, 0),
        ("-1", 0, 0),
        ("3", 1, 1),
        ("0,2, 5", 3, 2),
        ("1,9,2", 1, 1),
        ("1,0", 2, 0),
        ("1,1", 0, 0),
        ("0,,1", 1, 1),
        ("GPU-8932f937", 1, 0),
    ],
)
def test_visible_devices(monkeypatch, text, cuda, npu):
    for name in VISIBLE.values():
        monkeypatch.setenv(name, text)
    for module, count in (torch.cuda, cuda), (torch.npu, npu), (torch.accelerator, cuda):
        assert (module.device_count(), module.is_available()) == (count, count > 0)


@pytest.mark.parametrize("device", VISIBLE)
def test_hidden_devices_cannot_be_used(monkeypatch, device):
    monkeypatch.setenv(VISIBLE[device], "")
    with pytest.raises(RuntimeError, match=f"{VISIBLE[device]}='' leaves none visible"):
        torch.ones(1, device=device)
    monkeypatch.setenv(VISIBLE[device], "4,5")
    with pytest.warns(UpstreamWarning, match="invalid device ordinal"):
        torch.ones(1, device=f"{device}:4")
    monkeypatch.setenv(VISIBLE[device], "")  # as for a child process: it is too late for this one
    assert getattr(torch, device).device_count() == 2


def doubled():
    return (torch.tensor(4e4).half().npu() * 2).item()


@pytest.mark.parametrize("profile", ["gpu", "ascend910b"])
def test_the_float_mode_is_read_at_first_use(monkeypatch, profile):
    with isolated(profile):
        assert torch.npu.is_available() and not torch.npu.is_initialized()
        monkeypatch.setenv("INF_NAN_MODE_FORCE_DISABLE", "1")
        assert doubled() == 65504 and torch.npu.is_initialized()
        monkeypatch.delenv("INF_NAN_MODE_FORCE_DISABLE")
        assert not torch_npu.npu.utils.is_support_inf_nan()
    with isolated(profile):
        assert doubled() == torch.inf
        monkeypatch.setenv("INF_NAN_MODE_FORCE_DISABLE", "1")
        assert doubled() == torch.inf


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("INF_NAN_MODE_ENABLE", "0", "set INF_NAN_MODE_FORCE_DISABLE=1"),
        ("INF_NAN_MODE_FORCE_DISABLE", "yes", "should be 0 or 1"),
    ],
)
def test_a_bad_float_mode_is_refused(monkeypatch, name, value, message):
    monkeypatch.setenv(name, value)
    with pytest.raises(RuntimeError, match=message):
        doubled()


def test_the_stand_ins_have_metadata_in_children_too(monkeypatch, tmp_path):
    for module in torch, torch_npu, torchvision:
        assert importlib.metadata.version(module.__name__) == module.__version__
    assert importlib.metadata.distribution("torch-npu").name == "torch_npu"
    (real := tmp_path / "torch-1.0.dist-info").mkdir()
    (real / "METADATA").write_text("Name: torch\nVersion: 1.0\n")
    code = (
        "import importlib.metadata as m, site, sys; site.addsitedir(sys.argv[1]); print(m.version('torch'))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).strip()
        == torch.__version__
    )
