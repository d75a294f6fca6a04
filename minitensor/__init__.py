"""An accelerator's mixed precision, on any CPU: `import minitensor as paddle`."""

from . import (
    _missing,
    amp,
    autograd,
    base,
    cuda,
    device,
    distributed,
    io,
    jit,
    linalg,
    metric,
    nn,
    npu,
    optimizer,
    regularizer,
    static,
    utils,
    vision,
)
from ._errors import UpstreamWarning
from ._files import *
from ._tensor import Size, Tensor
from ._tensor.creation import *
from ._tensor.printing import set_printoptions
from ._tensor.random import *
from ._version import __version__
from .amp import (
    autocast,
    get_autocast_cpu_dtype,
    get_autocast_dtype,
    get_autocast_gpu_dtype,
    is_autocast_enabled,
)
from .autograd import enable_grad, grad, is_grad_enabled, no_grad, set_grad_enabled
from .base import disable_static, get_flags, in_dynamic_mode, set_flags
from .core.dtypes import DType as dtype
from .core.dtypes import (
    bfloat16,
    finfo,
    float16,
    float32,
    float64,
    get_default_dtype,
    iinfo,
    int8,
    int16,
    int32,
    int64,
    set_default_dtype,
    uint8,
)
from .core.dtypes import bool_ as bool
from .core.random import get_cuda_rng_state, get_rng_state, seed, set_cuda_rng_state, set_rng_state
from .device import (
    CPUPlace,
    CUDAPlace,
    CustomPlace,
    get_device,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
    set_device,
)
from .distributed import DataParallel
from .nn._creation import *
from .ops import *
from .ops.nn._top_level import *

half, float, double, short, int, long = float16, float32, float64, int16, int32, int64

__all__ = [name for name in dir() if not name.startswith("_") and name not in ("core", "kernels", "ops")]

_missing.explain_missing_names(__name__)
