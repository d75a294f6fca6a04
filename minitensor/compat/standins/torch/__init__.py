"""minitensor's stand-in for PyTorch: torch's names, defaults and layouts on minitensor's engine."""

import os as _os
from math import e, inf, nan, pi

from minitensor.core.mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled

from . import _missing  # first, since it loads the rest

# isort: split
from . import _advice, _creation, _methods
from ._accelerator import OutOfMemoryError
from ._conversion import channels_last, contiguous_format, memory_format, preserve_format, strided
from ._creation import *
from ._device import device, get_default_device, set_default_device
from ._dtypes import DType as dtype
from ._dtypes import can_cast, finfo, get_default_dtype, iinfo, promote_types, result_type, set_default_dtype
from ._float8 import _scaled_mm
from ._printing import set_printoptions
from ._random import *
from ._settings import *
from ._tensor import Size, Tensor
from .storage import *

bool, uint8, int8, int16, int32, int64 = map(dtype, ("bool", "uint8", "int8", "int16", "int32", "int64"))
float16, bfloat16, float32, float64 = map(dtype, ("float16", "bfloat16", "float32", "float64"))
float8_e4m3fn, float8_e5m2 = map(dtype, ("float8_e4m3fn", "float8_e5m2"))
half, float, double, short, int, long = float16, float32, float64, int16, int32, int64
newaxis = None
globals().update(_methods.FUNCTIONS | _creation.tensor_types("cpu"))

# What follows is built on the names above.
# ruff: noqa: E402
from . import (
    _internals, accelerator, amp, autograd, backends, compiler, cuda, distributed, distributions, jit,
    linalg, multiprocessing, nn, ops, optim, profiler, random, special, testing, utils, xpu,
)  # fmt: skip
from .amp import GradScaler
from .amp.autocast_mode import *
from .amp.grad_scaler import _amp_foreach_non_finite_check_and_unscale_, _amp_update_scale_
from .autograd._modes import inference_mode, is_anomaly_enabled
from .backends import mps
from .compiler import compile
from .linalg import matrix_power
from .nn.functional import (
    conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d, cosine_similarity,
    layer_norm, prelu,
)  # fmt: skip
from .serialization import load, save
from .version import __version__

# As torch does, load the backend that is installed; but only once a script asks for it.
__getattr__ = _missing.getattr_of(__name__, npu="torch_npu")
if _os.environ.get("TORCH_TRANSFER_TO_NPU") == "1":  # for a script that never names the NPU
    __import__("torch_npu")
