"""CIFAR from an archive or the cache, and pictures from folders. Nothing here is downloaded."""

import hashlib
import os
import pickle

import numpy as np
import pytest
from cifar_files import as_python2, write_archive, write_cifar

import minitensor as paddle
from minitensor import UpstreamWarning, testing, vision
from minitensor.vision.datasets import Cifar10, Cifar100, DatasetFolder, ImageFolder


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr("minitensor.vision.datasets._stored.fetch", lambda *_: pytest.fail("a download"))


@pytest.mark.parametrize("dumps", [as_python2, pickle.dumps])
@pytest.mark.parametrize(
    ("kind", "classes", "mode", "names"),
    [
        (Cifar10, 10, "train", ["data_batch_1", "data_batch_2"]),
        (Cifar10, 10, "TEST", ["test_batch"]),
        (Cifar100, 100, "train", ["train"]),
    ],
)
def test_cifar(tmp_path, kind, classes, mode, names, dumps):
    path, batches = write_cifar(tmp_path, classes, dumps)
    images, labels = zip(*kind(path, mode, backend="cv2"), strict=True)
    expected = np.concatenate([batches[name][0] for name in names]).transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(images, expected.astype("float32"), strict=True)
    np.testing.assert_array_equal(labels, np.concatenate([batches[name][1] for name in names]), strict=True)


def test_cifar_from_the_cache_goes_into_batches(tmp_path, monkeypatch):
    pytest.importorskip("PIL")
    with pytest.raises(FileNotFoundError, match=r"cifar-10-python.tar.gz is missing.*pass data_file"):
        Cifar10(download=False)
    (cache := tmp_path / ".cache/paddle/dataset/cifar").mkdir(parents=True)
    path, batches = write_cifar(cache, 10)
    monkeypatch.setattr(Cifar10, "data_md5", hashlib.md5(path.read_bytes()).hexdigest())
    dataset = Cifar10(mode="test", transform=vision.transforms.ToTensor())
    images, labels = next(iter(paddle.io.DataLoader(dataset, batch_size=2)))
    np.testing.assert_allclose(images.numpy() * 255, batches["test_batch"][0], atol=1e-4)
    assert labels.tolist() == batches["test_batch"][1]


def test_a_pickle_in_the_archive_runs_nothing(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = write_archive(tmp_path / "a.tgz", {"data_batch_1": pickle.dumps({b"data": Payload()})})
    with pytest.raises(ValueError, match=r"data_batch_1 in .*a\.tgz was refused"):
        Cifar10(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"train": b""}, "no file with 'data_batch'"),
        ({"data_batch_1": pickle.dumps([1])}, "not a dict"),
        (
            {"data_batch_1": pickle.dumps({"data": np.zeros((2, 3072)), "labels": [1]})},
            "3072 values for each",
        ),
        ({"data_batch_1": pickle.dumps({"data": np.zeros((1, 3072))})[:-9]}, "cut short"),
    ],
)
def test_a_wrong_archive(tmp_path, files, words):
    with pytest.raises(ValueError, match=words):
        Cifar10(write_archive(tmp_path / "a.tgz", files))


@pytest.mark.parametrize("kept", [0, 20, 9000])
def test_an_archive_that_is_cut_short(tmp_path, kept):
    path, _ = write_cifar(tmp_path, 10)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match="is damaged"):
        Cifar10(path)


def test_the_backend_is_the_datasets_default(tmp_path):
    vision.set_image_backend("cv2")
    assert isinstance(Cifar10(write_cifar(tmp_path, 10)[0])[0][0], np.ndarray)
    with testing.isolated():
        assert vision.get_image_backend() == "pil"
    with pytest.raises(ValueError, match="backend must be one of"):
        vision.set_image_backend("opencv")


def test_folders(tmp_path):
    image = pytest.importorskip("PIL.Image")
    for level, name in enumerate(["dog/deep/b.PNG", "dog/a.png", "cat/c.png", "cat/d.gif", "e.png"]):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        image.new("L", (1, 1), level).save(tmp_path / name)
    labelled = DatasetFolder(tmp_path, transform=lambda it: it.getpixel((0, 0)))
    assert (labelled.classes, list(labelled)) == (
        ["cat", "dog"],
        [((2, 2, 2), 0), ((1, 1, 1), 1), ((0, 0, 0), 1)],
    )
    assert list(ImageFolder("~", os.path.basename, [".GIF", ".png"]))[:3] == [["e.png"], ["c.png"], ["d.gif"]]
    with pytest.warns(UpstreamWarning, match="ignores is_valid_file"):
        assert DatasetFolder(tmp_path, is_valid_file=lambda path: path.endswith("gif")).targets == [0]
    with pytest.raises(RuntimeError, match="found 0 files"):
        ImageFolder(tmp_path, extensions=[".jpg"])
    with vision.image_load(tmp_path / "e.png") as loaded:
        assert loaded.getpixel((0, 0)) == 4
