"""An accelerator's mixed precision, on any CPU: `import minitensor as paddle`."""

from . import (
    amp, autograd, base, callbacks, cuda, device, distributed, incubate, io, jit, linalg, metric, nn, npu,
    optimizer, regularizer, static, utils, version, vision,
)  # fmt: skip
from ._errors import UpstreamWarning
from ._files import MmapStorage, load, save
from ._tensor import Size, Tensor
from ._tensor.creation import *
from ._tensor.dtypes import DType as dtype
from ._tensor.dtypes import (
    bfloat16, finfo, float8_e4m3fn, float8_e5m2, float16, float32, float64, get_default_dtype, iinfo, int8,
    int16, int32, int64, set_default_dtype, uint8,
)  # fmt: skip
from ._tensor.dtypes import bool_ as bool
from ._tensor.generator import *
from ._tensor.missing import close_namespaces as _close_namespaces
from ._tensor.printing import set_printoptions
from ._tensor.random import *
from ._version import __version__
from .amp import (
    autocast, get_autocast_cpu_dtype, get_autocast_dtype, get_autocast_gpu_dtype, is_autocast_enabled,
)  # fmt: skip
from .autograd import enable_grad, grad, is_grad_enabled, no_grad, set_grad_enabled
from .base import disable_signal_handler, disable_static, get_flags, in_dynamic_mode, set_flags
from .device import (
    CPUPlace, CUDAPinnedPlace, CUDAPlace, CustomPlace, get_cudnn_version, get_device, is_compiled_with_cinn,
    is_compiled_with_cuda, is_compiled_with_custom_device, is_compiled_with_distribute, is_compiled_with_rocm,
    is_compiled_with_xpu, set_device,
)  # fmt: skip
from .distributed import DataParallel
from .hapi import Model, flops, summary
from .nn.parameters import *
from .ops.arithmetic import *
from .ops.bounds import *
from .ops.comparison import *
from .ops.contraction import *
from .ops.counting import *
from .ops.elementary import *
from .ops.gathering import *
from .ops.joining import *
from .ops.layout import *
from .ops.matrices import *
from .ops.nn.top_level import *
from .ops.products import *
from .ops.reduction import *
from .ops.repetition import *
from .ops.scattering import *
from .ops.selection import *
from .ops.slicing import *
from .ops.sorting import *
from .ops.statistics import *
from .ops.trigonometry import *

half, float, double, short, int, long = float16, float32, float64, int16, int32, int64

__all__ = [
    "CPUPlace", "CUDAPinnedPlace", "CUDAPlace", "CustomPlace", "DataParallel", "Generator", "LazyGuard",
    "MmapStorage", "Model", "ParamAttr", "Size", "Tensor", "UpstreamWarning", "abs", "abs_", "acos", "acos_",
    "acosh", "acosh_", "add", "add_n", "addmm", "addmm_", "all", "allclose", "amax", "amin", "amp", "any",
    "arange", "argmax", "argmin", "argsort", "argwhere", "as_tensor", "asin", "asin_", "asinh", "asinh_",
    "assign", "atan", "atan2", "atan_", "atanh", "atanh_", "autocast", "autograd", "baddbmm", "baddbmm_",
    "base", "bernoulli", "bernoulli_", "bfloat16", "bincount", "bitwise_and", "bitwise_and_",
    "bitwise_left_shift", "bitwise_not", "bitwise_not_", "bitwise_or", "bitwise_or_", "bitwise_right_shift",
    "bitwise_xor", "bitwise_xor_", "bmm", "bool", "broadcast_shape", "broadcast_tensors", "broadcast_to",
    "bucketize", "callbacks", "cast", "cast_", "cat", "cdist", "ceil", "cholesky", "chunk", "clamp", "clip",
    "clone", "concat", "concatenate", "cos", "cos_", "cosh", "cosh_", "count_nonzero", "create_parameter",
    "cuda", "cumprod", "cumprod_", "cumsum", "cumsum_", "deg2rad", "device", "diag", "diag_embed", "diagonal",
    "diff", "disable_signal_handler", "disable_static", "dist", "distributed", "div", "div_", "divide",
    "divide_", "dot", "double", "dtype", "e", "einsum", "empty", "empty_like", "enable_grad", "eq", "equal",
    "equal_all", "erf", "erf_", "erfinv", "exp", "expand", "expand_as", "expm1", "expm1_", "eye", "finfo",
    "flatten", "flatten_", "flip", "float", "float8_e4m3fn", "float8_e5m2", "float16", "float32", "float64",
    "floor", "floor_divide",
    "floor_divide_", "floor_mod", "floor_mod_", "flops", "fmax", "fmin", "frac", "frac_", "from_dlpack",
    "from_numpy", "full", "full_like", "gather", "gather_nd", "ge", "get_autocast_cpu_dtype",
    "get_autocast_dtype", "get_autocast_gpu_dtype", "get_cuda_rng_state", "get_cudnn_version",
    "get_default_dtype", "get_device", "get_flags", "get_rng_state", "grad", "greater", "greater_equal",
    "greater_than", "group_norm", "gt", "half", "histogram", "hstack", "hypot", "hypot_", "iinfo",
    "in_dynamic_mode", "increment", "incubate", "index_add", "index_add_", "index_fill", "index_fill_",
    "index_put", "index_put_", "index_sample", "index_select", "inf", "inner", "int", "int8", "int16",
    "int32", "int64", "inverse", "io", "is_autocast_enabled", "is_compiled_with_cinn",
    "is_compiled_with_cuda", "is_compiled_with_custom_device", "is_compiled_with_distribute",
    "is_compiled_with_rocm", "is_compiled_with_xpu", "is_complex", "is_empty", "is_floating_point",
    "is_grad_enabled", "is_integer", "is_tensor", "isclose", "isfinite", "isin", "isinf", "isnan", "isneginf",
    "isposinf", "jit", "kthvalue", "layer_norm", "le", "lerp", "less", "less_equal", "less_than", "linalg",
    "linspace", "load", "log", "log1p", "log1p_", "log2", "log2_", "log10", "log10_", "log_", "logaddexp",
    "logical_and", "logical_and_", "logical_not", "logical_not_", "logical_or", "logical_or_", "logical_xor",
    "logical_xor_", "logit", "logit_", "logspace", "logsumexp", "long", "lt", "manual_seed", "masked_fill",
    "masked_fill_", "masked_scatter", "masked_scatter_", "masked_select", "matmul", "matrix_transpose", "max",
    "maximum", "mean", "median", "meshgrid", "metric", "min", "minimum", "mm", "mod", "mod_", "moveaxis",
    "mul", "multinomial", "multiply", "multiply_", "mv", "nan", "nan_to_num", "nan_to_num_", "nanmean",
    "nansum", "narrow", "ne", "neg", "neg_", "negative", "newaxis", "nn", "no_grad", "nonzero", "norm",
    "normal", "normal_", "not_equal", "npu", "numel", "ones", "ones_like", "optimizer", "outer", "permute",
    "pi", "pow", "pow_", "prod", "put_along_axis", "rad2deg", "rand", "rand_like", "randint", "randint_like",
    "randn", "randn_like", "randperm", "rank", "ravel", "reciprocal", "regularizer", "remainder",
    "remainder_", "repeat_interleave", "reshape", "reshape_", "roll", "rot90", "round", "rsqrt", "save",
    "scale", "scatter", "scatter_", "scatter_add", "scatter_add_", "scatter_nd", "scatter_nd_add",
    "searchsorted", "seed", "set_cuda_rng_state", "set_default_dtype", "set_device", "set_flags",
    "set_grad_enabled", "set_printoptions", "set_rng_state", "shape", "short", "sigmoid", "sign", "sin",
    "sin_", "sinh", "sinh_", "slice", "softmax", "sort", "split", "sqrt", "square", "square_", "squeeze",
    "squeeze_", "stack", "standard_normal", "static", "std", "strided_slice", "sub", "sub_", "subtract",
    "subtract_", "sum", "summary", "swapaxes", "swapdims", "t", "t_", "take_along_axis", "take_along_dim",
    "tan", "tan_", "tanh", "tanh_", "tensor", "tensor_split", "tensordot", "tile", "to_dlpack", "to_tensor",
    "tolist", "topk", "trace", "transpose", "transpose_", "tril", "tril_", "tril_indices", "triu", "triu_",
    "triu_indices", "true_divide", "trunc", "trunc_", "uint8", "unbind", "unflatten", "uniform", "unique",
    "unsqueeze", "unsqueeze_", "unstack", "utils", "var", "version", "view", "view_as", "vision", "vstack",
    "where", "zeros", "zeros_like",
]  # fmt: skip

_close_namespaces(__name__)
