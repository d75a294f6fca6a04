"""`torch.save` and `torch.load`."""

import argparse
import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from minitensor import UpstreamWarning
from minitensor.device import simulate

SAMPLE = Path(__file__).parents[3] / "samples" / "checkpoint.pt"  # written by real torch


def saved(value):
    torch.save(value, file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def altered(file, record, change):
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(result := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(record) else old.read(name))
    return result


@pytest.mark.parametrize("again", [False, True])
def test_a_file_of_real_torchs(again):
    data = torch.load(saved(torch.load(SAMPLE)) if again else SAMPLE)
    for name, x in data["dtypes"].items():
        assert x.dtype is getattr(torch, name)
        assert x.tolist() == ([[0, 1, 1], [1, 1, 1]] if name == "bool" else [[0, 1, 2], [3, 4, 5]])
    assert [x.tolist() for x in data["views"]] == [[[0, 3], [1, 4], [2, 5]], [4, 5], [[0, 1, 2]] * 2, 2, []]
    assert [(type(x), x.requires_grad) for x in data["leaves"]] == [
        (torch.nn.Parameter, True),
        (torch.Tensor, True),
    ]
    assert data["facts"][-3:] == [torch.Size([2, 3]), torch.bfloat16, torch.device("cuda:1")]
    data["model"]["0.weight"].fill_(7)
    assert data["model"]["2.weight"].tolist() == [[7, 7], [7, 7]]


@pytest.mark.parametrize(
    ("map_location", "device"),
    [
        (None, "npu:1"),
        ("cpu", "cpu"),
        (torch.device("cuda"), "cuda:0"),
        ({"npu:1": "npu:0"}, "npu:0"),
        ({"npu:2": "cpu"}, "npu:1"),
        (lambda storage, location: storage, "cpu"),
        (lambda storage, location: storage.cuda(2), "cuda:2"),
        (lambda storage, location: None, "npu:1"),
    ],
)
def test_map_location(map_location, device):
    x = torch.load(saved(torch.eye(2, device="npu:1")), map_location)
    assert (str(x.device), x.tolist()) == (device, [[1, 0], [0, 1]])


def test_a_device_that_is_not_there():
    file = saved(torch.ones(1).cuda())
    with simulate("cpu"), pytest.raises(RuntimeError, match="map_location='cpu'"):
        torch.load(file)


@pytest.mark.parametrize("value", [np.float64(1.5), np.arange(1), argparse.Namespace(lr=0.1)])
def test_plain_data_that_real_torch_would_refuse_warns(value, recwarn):
    assert torch.load(saved({"a": value}), weights_only=False) == {"a": value} and not recwarn
    with pytest.warns(UpstreamWarning, match=r"checkpoint\['a'\].*weights_only=False"):
        assert torch.load(saved({"a": value})) == {"a": value}


def test_a_refused_save_leaves_the_old_file(tmp_path):
    torch.save(1, path := tmp_path / "a.pt")
    with pytest.raises(TypeError, match=r"checkpoint\['model'\] is a Linear.*state_dict\(\)"):
        torch.save({"model": torch.nn.Linear(1, 1)}, path)
    with pytest.raises(RuntimeError, match="Parent directory"):
        torch.save(1, tmp_path / "absent" / "a.pt")
    assert torch.load(path) == 1 and list(tmp_path.iterdir()) == [path]


def test_a_file_never_runs(tmp_path):
    class Program:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    file = altered(saved(1), "data.pkl", lambda _: pickle.dumps(Program()))
    with pytest.raises(pickle.UnpicklingError, match="nothing in it was run"):
        torch.load(file, weights_only=False)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("record", "change"),
    [
        ("data/0", lambda data: data[:-4]),
        ("data.pkl", lambda data: data[:-9]),
        (
            "data.pkl",
            lambda data: data.replace(b"K\x01\x85", b"K\x09\x85"),
        ),  # a stride that leaves the storage
        ("data.pkl", lambda data: data.replace(b"QK\x00", b"QK\x01")),  # an offset that does
    ],
)
def test_a_damaged_record(record, change):
    with pytest.raises(pickle.UnpicklingError, match="damaged"):
        torch.load(altered(saved(torch.ones(5)), record, change))


@pytest.mark.parametrize(
    "data", [b"", pickle.dumps(1), SAMPLE.read_bytes()[:999]], ids=["empty", "pickle", "cut"]
)
def test_a_file_that_is_no_archive(data):
    with pytest.raises(RuntimeError, match="not in the zip format"):
        torch.load(io.BytesIO(data))
