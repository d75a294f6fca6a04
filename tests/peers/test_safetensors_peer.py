"""The safetensors library gives the same bytes and tensors under the runner as with the real frameworks."""

import importlib.util

import pytest
from test_torch_tensor_peer import HERE, OURS, REAL, printed


@pytest.mark.parametrize("framework", ["torch", "paddle"])
def test_safetensors_cannot_tell_the_difference(framework, tmp_path_factory):
    if not all(map(importlib.util.find_spec, [framework, "safetensors"])):
        pytest.skip(f"needs real {framework} and safetensors")
    ours, real = (
        printed(*python, HERE / "safetensors_calls.py", framework, tmp_path_factory.mktemp(framework))
        for python in (OURS, REAL)
    )
    assert dict(enumerate(ours)) == dict(enumerate(real))
