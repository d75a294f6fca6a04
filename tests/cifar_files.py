"""Small archives in the form of CIFAR's."""

import io
import pickle
import struct
import tarfile

import numpy as np


def as_python2(entries):
    """The bytes of Python 2's pickle of a dict, in which text and an array's data are both `str`."""

    class Pickler(pickle._Pickler):
        def save_str(self, text):
            data = text if isinstance(text, bytes) else text.encode()
            self.write(pickle.BINSTRING + struct.pack("<i", len(data)) + data)

        dispatch = pickle._Pickler.dispatch | {str: save_str, bytes: save_str}

    Pickler(file := io.BytesIO(), 2).dump(entries)
    return file.getvalue().replace(b"numpy._core", b"numpy.core")


def write_archive(path, files):
    with tarfile.open(path, "w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def write_cifar(folder, classes, dumps=as_python2):
    """The archive's path, and by name the images [2, 3, 32, 32] and labels of each of its batches."""
    random = np.random.default_rng(classes)
    top, meta, key, *names = {
        10: ("cifar-10-batches-py", "batches.meta", "label", "data_batch_2", "test_batch", "data_batch_1"),
        100: ("cifar-100-python", "meta", "fine_label", "train", "test"),
    }[classes]
    batches = {
        name: (
            random.integers(256, size=(2, 3, 32, 32), dtype="uint8"),
            random.integers(classes, size=2).tolist(),
        )
        for name in names
    }
    files = {name: {b"data": x.reshape(2, -1), f"{key}s".encode(): y} for name, (x, y) in batches.items()}
    files[meta] = {f"{key}_names": [f"class {i}" for i in range(classes)]}
    contents = {f"{top}/{name}": dumps(entries) for name, entries in files.items()}
    return write_archive(folder / f"cifar-{classes}-python.tar.gz", contents), batches
