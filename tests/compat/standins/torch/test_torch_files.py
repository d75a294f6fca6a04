"""`torch.save` and `torch.load`."""

import argparse
import gzip
import io
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from fickle_files import Minimal, Trickle
from hypothesis import given
from hypothesis import strategies as st

from minitensor import UpstreamWarning
from minitensor.device import simulate

SAMPLE = Path(__file__).parents[3] / "samples" / "checkpoint.pt"  # written by real torch
RARE = SAMPLE.with_name("torch")  # by real torch too, with tests/peers/torch_rare_files.py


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
    with pytest.warns(UpstreamWarning, match=r"holds (numpy|argparse)\..*weights_only=False"):
        assert torch.load(saved({"a": value})) == {"a": value}


def test_a_refused_save_leaves_the_old_file(tmp_path):
    torch.save(1, path := tmp_path / "a.pt")
    model = torch.nn.Linear(1, 1)
    model.act = lambda x: x
    with pytest.raises(TypeError, match=r"checkpoint\['model'\]\.act cannot be pickled"):
        torch.save({"model": model}, path)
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


# ---- Less common files


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("name", ["no_crc.pt", "old_format.pt"])
def test_flags_attributes_and_formats(name, again):
    data = torch.load(RARE / name, weights_only=False)
    data = torch.load(saved(data), weights_only=False) if again else data
    assert [x.tolist() for x in data["negated"]] == [[-2, -4], -1]
    data["views"][0].add_(1)
    assert [x.tolist() for x in data["views"][1:]] == [[5, 6], [[0, 3], [1, 4], [2, 5]]]
    assert isinstance(data["buffer"], torch.nn.Buffer) and data["buffer"].persistent is False
    assert isinstance(data["parameter"], torch.nn.Parameter) and data["parameter"].decay["rate"] == 0.5
    assert data["version"] > "2.9" and data["arguments"].data.parts == ("a", "b")


def test_old_files_follow_one_another_and_are_checked():
    content = (RARE / "old_format.pt").read_bytes()
    file = io.BytesIO(content * 2)
    for where in "cpu", "npu:1":
        assert str(torch.load(file, where, weights_only=False, encoding="latin1")["buffer"].device) == where
    for length in range(32, len(content), 13):
        with pytest.raises(pickle.UnpicklingError, match="cut short"):
            torch.load(io.BytesIO(content[:length]))


def test_a_checksum_that_is_there_is_checked():
    content = saved(torch.tensor(list(b"abc"), dtype=torch.uint8)).getvalue()
    with pytest.raises(pickle.UnpicklingError, match="CRC"):
        torch.load(io.BytesIO(content.replace(b"abc", b"abd")))


def test_dtypes_that_we_lack_load_exactly_in_wider_ones():
    with pytest.warns(UserWarning, match="minitensor has no uint"):
        data = torch.load(RARE / "dtypes.pt")
    assert [(x.dtype, x.item()) for x in data.values()] == [
        (torch.int32, 2**16 - 1),
        (torch.int64, 2**32 - 1),
        (torch.int64, 2**63 - 1),
        (torch.float8_e4m3fn, -448),
    ]


@pytest.mark.parametrize("name", ["complex", "sparse", "meta", "uint64", "uint16"])
def test_what_nothing_here_can_hold_is_named(name):
    with pytest.raises(pickle.UnpicklingError, match=rf"\.pt .*{name}.*which minitensor lacks"):
        torch.load(RARE / f"{name}.pt")


@pytest.mark.parametrize(("where", "device"), [(None, "npu:0"), ("cpu", "cpu"), ({"cpu": "cpu"}, "npu:0")])
def test_a_file_of_torch_npus(where, device):
    found = [(str(x.device), x.dtype, x.tolist()) for x in torch.load(RARE / "npu.pt", where)]
    assert found == [(device, torch.float16, [[0, 1]])] * 3
    with simulate("cpu"), pytest.raises(RuntimeError, match="map_location='cpu'"):
        torch.load(RARE / "npu.pt")


def test_a_device_without_storages():
    pickled = zipfile.ZipFile(file := saved(torch.ones(2))).read("archive/data.pkl")
    call = b"ctorch._utils\n_rebuild_device_tensor_from_cpu_tensor\n(%bctorch\nfloat16\nVxla:0\n\x88tR."
    file = altered(file, "data.pkl", lambda _: call % pickled[2:-1])
    x = torch.load(file, {"xla:0": "npu:1"})
    assert (x.dtype, str(x.device), x.requires_grad, x.tolist()) == (torch.half, "npu:1", True, [1, 1])


@pytest.mark.parametrize(
    ("dtype", "content"), [("bfloat16", "3fc0c000"), ("float32", "3fc00000c0000000"), ("float16", "3e00c000")]
)
def test_a_file_from_a_big_endian_machine(dtype, content):
    file = altered(saved(torch.zeros(2, dtype=getattr(torch, dtype))), "byteorder", lambda _: b"big")
    assert torch.load(altered(file, "data/0", lambda _: bytes.fromhex(content))).tolist() == [1.5, -2]


def test_safetensors_go_by_their_name(tmp_path):
    pytest.importorskip("safetensors")
    x = torch.load(SAMPLE.with_name("flat.safetensors"), "npu:1")["weight"]
    assert (x.dtype, str(x.device), x.tolist()) == (torch.bfloat16, "npu:1", [[1.5, -2.0]])
    torch.save([1], tmp_path / "zip.safetensors")
    assert torch.load(tmp_path / "zip.safetensors") == [1]


@pytest.mark.parametrize("name", ["_array", "requires_grad", "__array_interface__"])
def test_an_attribute_cannot_replace_a_tensors_workings(name):
    x = torch.ones(1)
    setattr(x, "x" * len(name), 1)
    with pytest.raises(pickle.UnpicklingError, match=name):
        torch.load(altered(saved(x), "data.pkl", lambda data: data.replace(b"x" * len(name), name.encode())))


def test_an_attribute_that_cannot_be_saved_is_named():
    x = torch.ones(1)
    x.loader, x.me, x.tag = print, x, "kept"
    with pytest.warns(UserWarning, match="without its attribute '(loader|me)'"):
        x = torch.load(saved(x))
    assert x.tag == "kept" and not hasattr(x, "loader") and not hasattr(x, "me")


# ---- Shared memory

SLICES = st.builds(slice, st.integers(0, 3), st.integers(0, 5), st.integers(1, 3))


@given(st.lists(st.tuples(SLICES, SLICES, st.booleans(), st.integers(1, 2)), min_size=1, max_size=4))
def test_views_stay_views(recipes):
    base = np.arange(20.0).reshape(4, 5)
    arrays = [base[rows, columns].T if flip else base[rows, columns] for rows, columns, flip, _ in recipes]
    arrays = [np.broadcast_to(a, (n, *a.shape)) for a, (*_, n) in zip(arrays, recipes, strict=True)]
    for array in arrays:
        array.flags.writeable = True
    loaded = torch.load(saved([torch.from_numpy(array) for array in arrays]))
    loaded[0][0].add_(100)
    arrays[0][0] += 100
    assert [x.tolist() for x in loaded] == [array.tolist() for array in arrays]
    assert len({x._version for x in loaded if x.numel()}) <= 1


def test_a_write_through_one_loaded_view_is_noticed_by_another():
    base = torch.ones(4)
    left, right = torch.load(saved([base[:2], base[2:]]))
    loss = (torch.ones(2, requires_grad=True) * left).sum()
    right.add_(1)
    with pytest.raises(RuntimeError, match="modified"):
        loss.backward()


def test_only_the_memory_in_use_is_saved():
    base = torch.zeros(10**5)
    assert len(saved([base[7:9], base[:1].expand(2), base[:0]]).getvalue()) < 2000


def test_views_that_torch_could_not_save_together():
    x = torch.ones(2)
    with pytest.warns(UpstreamWarning, match=r"checkpoint\[1\] views .* different dtype"):
        loaded = torch.load(saved([x, x.view(torch.int32)]))
    assert [each.tolist() for each in loaded] == [[1, 1], [0x3F800000] * 2]


# ---- File objects


@pytest.mark.parametrize("make", [Trickle, lambda: Trickle(seekable=False), Minimal])
def test_short_writes_and_reads_are_completed(make):
    torch.save(torch.arange(99), file := make())
    file.inner.seek(0)
    assert torch.load(file).tolist() == list(range(99))
    with pytest.raises(OSError, match="takes no more bytes"):
        torch.save(torch.arange(99), Trickle(room=500))


@pytest.mark.parametrize(("opener", "mode"), [(open, "ab"), (gzip.open, "wb")])
def test_a_file_that_cannot_go_back(tmp_path, opener, mode):
    with opener(tmp_path / "file", mode) as file:
        torch.save(torch.arange(3), file)
    with opener(tmp_path / "file", "rb") as file:
        assert torch.load(file).tolist() == [0, 1, 2]
