"""usage: safetensors_calls.py (torch | paddle) FOLDER

Use the safetensors library through a framework, and print what it gave as JSON. It runs under the real
frameworks and under the runner.
"""

import hashlib
import importlib
import json
import sys
from pathlib import Path

import numpy as np
from safetensors import safe_open

NAME, FOLDER = sys.argv[1], Path(sys.argv[2])
p, library = importlib.import_module(NAME), importlib.import_module(f"safetensors.{NAME}")
DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
FILE, FRAMEWORK = FOLDER / "file.safetensors", {"torch": "pt"}.get(NAME, NAME)


def make(shape, dtype):
    values = np.arange(np.prod(shape), dtype="float32").reshape(shape)
    return (
        torch.tensor(values).to(getattr(p, dtype)) if NAME == "torch" else p.to_tensor(values).astype(dtype)
    )


def shown(state):
    on_host = lambda x: x.is_cpu if NAME == "torch" else x.place.is_cpu_place()  # noqa: E731
    return {
        key: [str(x.dtype), list(x.shape), x.to(p.float32).tolist(), on_host(x)] for key, x in state.items()
    }


def outcome(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except (RuntimeError, ValueError) as error:
        return type(error).__name__


def digest(content):
    return hashlib.sha256(content).hexdigest()


def round_trips():
    state = {dtype: make([3, 5], dtype) for dtype in DTYPES}
    state |= {"scalar": make([1], "bfloat16").reshape([]), "rows": make([4, 2], "float16")[1:3]}
    library.save_file(state, FILE, {"format": FRAMEWORK})
    yield digest(FILE.read_bytes()), digest(library.save(state))
    yield shown(library.load(FILE.read_bytes()))
    yield shown(library.load_file(FILE))
    if NAME == "torch":  # the library's own code for this fails with Paddle
        yield shown(library.load_file(FILE, backend="pread"))
    with safe_open(FILE, FRAMEWORK) as file:
        part = file.get_slice("bfloat16")
        for index in np.s_[1:, 1:3], np.s_[:, ::2], 2, ...:  # one at a time, or real Paddle aborts
            yield part.get_shape(), shown({"part": part[index]})
    loaded = library.load_file(FILE)
    loaded["float32"][0] = 7  # which must not reach the file
    yield digest(FILE.read_bytes()), digest(library.save(loaded))
    yield outcome(library.save, {"x": make([2, 3], "float32")[:, :2]})


def shared_memory():
    def model():
        layers = torch.nn.Sequential(torch.nn.Embedding(4, 2), torch.nn.Linear(2, 4), torch.nn.BatchNorm1d(4))
        layers[1].weight = layers[0].weight
        return layers.bfloat16()

    base, first, second = make([6], "float32"), model(), model()
    first[0].weight.data.copy_(make([4, 2], "bfloat16"))
    first[1].bias.data.fill_(1)
    for state in first.state_dict(), {"a": base[:4], "b": base[3:]}, {"a": base, "b": base[5]}:
        yield outcome(library.save, state)
    yield digest(library.save({"a": base[:3], "b": base[3:], "none": base[:0]}))
    library.save_model(first, FILE)
    yield digest(FILE.read_bytes()), repr(library.load_model(second, FILE)), shown(second.state_dict())
    second.load_state_dict(library.load_file(FILE), strict=False, assign=True)
    library.save_model(second, FOLDER / "again.safetensors")
    yield shown(library.load_file(FOLDER / "again.safetensors"))
    library.save_file({"none": base[:0].view(0, 3)}, FILE)
    yield shown(library.load_file(FILE)), shown(library.load(FILE.read_bytes()))


def storages():
    x = make([2, 3], "int16")
    for view in x, x.t(), x[1], x[1, 2], x[:, 1:].contiguous(), x.view(torch.uint8)[1], x[0].expand(2, 3):
        storage = view.untyped_storage()
        yield storage.tolist(), storage.data_ptr() == x.data_ptr(), view.storage_offset(), str(storage.device)
    part = torch.asarray(x.untyped_storage()[2:6], dtype=torch.uint8)
    part[0] = 9
    yield x.tolist(), part.untyped_storage().nbytes(), torch.UntypedStorage([1, 2])[1]
    buffer = bytearray(range(9))
    torch.frombuffer(buffer, dtype=torch.int16, count=2, offset=2).fill_(-1)
    yield list(buffer), torch.frombuffer(buffer, dtype=torch.int32, offset=1).tolist()
    for options in {}, {"count": 3}, {"offset": 9}, {"offset": -1}, {"count": 0}:
        yield outcome(torch.frombuffer, buffer, dtype=torch.int32, **options)
    yield outcome(torch.UntypedStorage.from_file, str(FILE), False, 10**6)
    torch.UntypedStorage.from_file(str(FOLDER / "new"), True, 3)[1:][0] = 5
    yield list((FOLDER / "new").read_bytes())
    for source in x, x.numpy(), [1.5], bytearray(4), np.float64(2):
        for options in {}, {"dtype": torch.int16}, {"copy": True}, {"copy": False}:
            result = outcome(torch.asarray, source, **options)
            yield isinstance(result, str) or (shown({"x": result}), result.data_ptr() == x.data_ptr())


torch = p
if NAME == "paddle":
    p.set_device("cpu")
print(json.dumps([*round_trips(), *([*shared_memory(), *storages()] if NAME == "torch" else [])]))
