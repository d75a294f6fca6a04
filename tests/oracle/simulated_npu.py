"""Import real Paddle with AMP switched on, by giving it a plug-in device that lives in host memory.

This patches Paddle for the life of the process, so tests call it in a subprocess.
"""

import ctypes
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock


def why_unavailable():
    """What this machine lacks for `import_paddle`, or None."""
    if importlib.util.find_spec("paddle") is None:
        return "Paddle is not installed (it is in the `peers` extra)"
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        return "the simulated NPU needs Linux on x86-64"
    if shutil.which("g++") is None:
        return "the simulated NPU needs g++"
    return None


def import_paddle():
    """Build sim_npu.cc, import Paddle with it loaded, and make it the current device."""
    if reason := why_unavailable():
        raise RuntimeError(reason)
    if "paddle" in sys.modules:
        raise RuntimeError("Paddle is already imported, and it looks for plug-ins only on import")
    with tempfile.TemporaryDirectory() as folder:
        library = _build_plugin(folder)
        os.environ.update(CUSTOM_DEVICE_ROOT=folder, GLOG_minloglevel="2", OMP_NUM_THREADS="1")
        import paddle

        ctypes.CDLL(library).add_half_kernels()
    paddle.set_device("npu")

    legacy, ops = paddle._legacy_C_ops, paddle._C_ops
    legacy.check_finite_and_unscale = _unscale_in_float32(paddle, legacy.check_finite_and_unscale)
    ops.adam_, ops.adamw_ = _update_master(paddle, ops.adam_), _update_master(paddle, ops.adamw_)
    # Paddle's own float() fails on shape [1] with NumPy 2.4, and its scaler calls it on an overflow.
    paddle.Tensor.__float__ = lambda tensor: float(tensor.item())
    # Take the GPU's path through save(): the plug-in path loses the tensors' names.
    as_gpu = mock.patch.object(paddle.base.core, "is_compiled_with_custom_device", lambda _: False)
    paddle.save = as_gpu(paddle.save)
    return paddle


def _build_plugin(folder):
    root = Path(importlib.util.find_spec("paddle").origin).parent
    source, library = Path(__file__).with_name("sim_npu.cc"), f"{folder}/sim_npu.so"
    options = ["-std=c++17", "-w", "-shared", "-fPIC", "-DPADDLE_WITH_CUSTOM_DEVICE"]
    headers = [f"-I{root}/include", f"-I{root}/include/third_party"]
    libraries = [f"-L{root}/libs", "-lphi_core", "-lcommon"]
    subprocess.run(["g++", *options, *headers, source, "-o", library, *libraries], check=True)
    return library


def _unscale_in_float32(paddle, kernel):
    """The CPU kernel takes only float32 gradients."""

    def unscale(grads, scale, _outputs, found_inf):
        widened = [paddle.cast(grad, "float32").clone() for grad in grads]
        kernel(widened, scale, widened, found_inf)
        for wide, grad in zip(widened, grads, strict=True):
            paddle.cast(wide, grad.dtype)._share_buffer_to(grad)

    return unscale


def _update_master(paddle, kernel):
    """The CPU's Adam kernels ignore the master weight, so pass it to them as the parameter."""
    master_at = 6  # among the arguments after the gradient

    def update(param, grad, *rest):
        if param.dtype not in (paddle.float16, paddle.bfloat16):
            return kernel(param, grad, *rest)
        master = param.astype("float32") if rest[master_at] is None else rest[master_at]
        result = kernel(master, grad.astype("float32"), *rest[:master_at], None, *rest[master_at + 1 :])
        master.astype(param.dtype)._share_buffer_to(param)
        return result

    return update
