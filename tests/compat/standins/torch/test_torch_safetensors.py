"""The safetensors library on the simulated devices. tests/peers compares it with real torch on the host."""

import pytest
import torch

from minitensor.device import simulate

library = pytest.importorskip("safetensors.torch")


@pytest.mark.parametrize("backend", ["mmap", "pread"])
@pytest.mark.parametrize(("profile", "device"), [("gpu", "cuda:1"), ("ascend910b", "npu:1")])
def test_tensors_go_from_a_device_and_back(tmp_path, profile, device, backend):
    with simulate(profile):
        state = {"odd": torch.tensor([True], device=device), "x": torch.eye(2, device=device).bfloat16()}
        library.save_file(state, tmp_path / "file")
        loaded = library.load_file(tmp_path / "file", device, backend=backend)
    assert {key: repr(it) for key, it in loaded.items()} == {key: repr(it) for key, it in state.items()}


def test_loaded_tensors_outlive_their_file(tmp_path):
    library.save_file({"x": torch.ones(10**4)}, path := tmp_path / "file")
    x = library.load_file(path)["x"]
    path.write_bytes(b"")  # reading a map of it would now end the process
    assert x.sum().item() == 10**4


def test_a_dtype_that_we_lack_is_an_error(tmp_path):
    import numpy as np
    from safetensors.numpy import save_file

    for dtype in "complex64", "uint16":
        save_file({"x": np.ones(1, dtype)}, tmp_path / "file")
        with pytest.raises((TypeError, AttributeError), match=dtype):
            library.load_file(tmp_path / "file")
