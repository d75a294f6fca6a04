"""Paddle's internals that trainers use. They exist only under the runner, at upstream's paths."""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import minitensor as paddle
from minitensor import device
from minitensor._tensor.dense import DenseTensor
from minitensor._tensor.parameter import Parameter
from minitensor.core.formats import as_format, bfloat16
from minitensor.nn._attention import additive_mask
from minitensor.nn._batch_norm import _BatchNormBase
from minitensor.nn._conv import _ConvNd
from minitensor.nn._recurrent import RNNBase
from minitensor.nn._transformer import _one_for_each
from minitensor.nn.functional import conv2d, conv3d
from minitensor.vision._boxes import multiclass_nms3


def current_place() -> device.Place:
    """As an object of its own class, since scripts ask `isinstance`."""
    place = device.resolve(None).place
    if place.is_custom_place():
        return device.CustomPlace(place.custom_device_type(), place.custom_device_id())
    return device.CUDAPlace(place.gpu_device_id()) if place.is_gpu_place() else device.CPUPlace()


def to_dtype(np_dtype: Any) -> paddle.dtype:
    return paddle.bfloat16 if np_dtype in ("uint16", np.uint16) else paddle.dtype(as_format(np_dtype))


def convert_dtype(dtype: Any) -> str:
    """NumPy's name for a dtype, where bfloat16 is "uint16"."""
    return "uint16" if (format := as_format(to_dtype(dtype))) is bfloat16 else format.name


def md5file(fname: str) -> str:
    with open(fname, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def conv_nd(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    padding_algorithm: str | None = None,
    dilation: Any = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    channel_dim: int = 1,
    op_type: str = "conv2d",
    use_cudnn: bool = True,
    name: str | None = None,
) -> Any:
    """What subclasses of `Conv2D` call. The last four arguments follow from the others."""
    padding = padding_algorithm if padding_algorithm in ("SAME", "VALID") else padding
    convolve = conv2d if weight.ndim == 4 else conv3d
    return convolve(x, weight, bias, stride, padding, dilation, groups, data_format)


def get_timers() -> None:
    raise AssertionError("timers is not initialized.")  # as in Paddle, without pipeline parallelism


def is_array_image(img: Any) -> bool:
    return isinstance(img, np.ndarray) and img.ndim in (2, 3)


def is_pil_image(img: Any) -> bool:
    return "PIL.Image" in sys.modules and isinstance(img, sys.modules["PIL.Image"].Image)


def never() -> bool:
    return False


def always() -> bool:
    return True


class LayerHelper:
    """It builds static graphs. Wrappers of ops make one before they ask whether the graph is dynamic."""

    def __init__(self, layer_type: str, **kwargs: Any) -> None:
        self.layer_type, self.kwargs = layer_type, kwargs

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"minitensor does not have LayerHelper.{name}: there is no static graph")


def static_check(*args: Any, **kwargs: Any) -> None:
    """As in Paddle, these check nothing in a dynamic graph."""


def legacy(function: Callable[..., Any], inputs: int) -> Callable[..., Any]:
    """The older form of a call: after its inputs, each attribute's name and then its value."""
    return lambda *args: function(
        *args[:inputs], **dict(zip(args[inputs::2], args[inputs + 1 :: 2], strict=True))
    )


def argsort(x: Any, axis: int = -1, descending: bool = False, stable: bool = False) -> tuple[Any, Any]:
    order = paddle.argsort(x, axis, descending, stable)
    return paddle.take_along_axis(x, order, axis), order


def box_coder(priors: Any, variances: Any, targets: Any, variance: Any = None, **options: Any) -> Any:
    return paddle.vision.ops.box_coder(
        priors, variance if variances is None else variances, targets, **options
    )


def matrix_nms(
    bboxes: Any,
    scores: Any,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float,
    *args: Any,
    **kwargs: Any,
) -> tuple[Any, ...]:
    limits = score_threshold, post_threshold, nms_top_k, keep_top_k
    out, counts, index = paddle.vision.ops.matrix_nms(
        bboxes, scores, *limits, *args, **kwargs, return_index=True
    )  # type: ignore[misc]
    return out, index, counts


_CORE: dict[str, Any] = {
    "DenseTensor": DenseTensor,
    "default_cpu_generator": paddle.Generator,
    "default_cuda_generator": paddle.Generator,
    "default_custom_device_generator": paddle.Generator,
    "device_memory_stat_current_value": lambda stat, index: device.memory_allocated(index),
    "device_memory_stat_peak_value": lambda stat, index: device.max_memory_allocated(index),
    "get_cuda_device_count": functools.partial(device.device_count, "gpu"),
    "get_custom_device_count": device.device_count,
    "get_all_custom_device_type": device.get_all_custom_device_type,
    "is_compiled_with_custom_device": device.is_compiled_with_custom_device,
    "is_compiled_with_rocm": never,
    "is_compiled_with_xpu": never,
}

# Each is also found at every other path that upstream has to the same thing.
INTERNALS: dict[str, Any] = {
    **{f"paddle.base.{module}.{name}": it for name, it in _CORE.items() for module in ("core", "libpaddle")},
    "paddle._C_ops.argsort": argsort,
    "paddle._C_ops.matrix_nms": matrix_nms,
    "paddle._C_ops.multiclass_nms3": multiclass_nms3,
    "paddle._legacy_C_ops.argsort": legacy(argsort, 1),
    "paddle._legacy_C_ops.box_coder": legacy(box_coder, 3),
    "paddle._legacy_C_ops.matrix_nms": legacy(matrix_nms, 2),
    "paddle.base.data_feeder.check_dtype": static_check,
    "paddle.base.data_feeder.check_type": static_check,
    "paddle.base.data_feeder.check_variable_and_dtype": static_check,
    "paddle.base.data_feeder.convert_dtype": convert_dtype,
    "paddle.base.dygraph.base.in_to_static_mode": never,
    "paddle.base.dygraph.base.no_grad": paddle.no_grad,
    "paddle.base.framework.EagerParamBase": Parameter,
    "paddle.base.framework.Parameter": Parameter,  # in Paddle too, `isinstance` takes these two for those
    "paddle.base.framework.Variable": paddle.Tensor,
    "paddle.base.framework._current_expected_place": current_place,
    "paddle.base.framework._current_expected_place_": current_place,
    "paddle.base.framework.convert_np_dtype_to_dtype_": to_dtype,
    "paddle.base.framework.dygraph_only": lambda function: function,
    "paddle.base.framework.in_dynamic_or_pir_mode": always,
    "paddle.base.framework.in_pir_mode": never,
    "paddle.base.framework.use_pir_api": always,
    "paddle.base.layer_helper.LayerHelper": LayerHelper,
    "paddle.dataset.common.md5file": md5file,
    "paddle.distributed.fleet.utils.timer_helper.get_timers": get_timers,
    "paddle.framework._no_check_dy2st_diff": contextlib.nullcontext,
    "paddle.nn.functional.conv._conv_nd": conv_nd,
    "paddle.nn.layer.conv._ConvNd": _ConvNd,
    "paddle.nn.layer.norm._BatchNormBase": _BatchNormBase,
    "paddle.nn.layer.rnn.RNNBase": RNNBase,
    "paddle.nn.layer.transformer._convert_attention_mask": lambda attn_mask, dtype: additive_mask(
        attn_mask, as_format(dtype)
    ),
    "paddle.nn.layer.transformer._convert_param_attr_to_list": _one_for_each,
    "paddle.utils.cpp_extension.CUDA_HOME": None,
    "paddle.utils.cpp_extension.cpp_extension.CUDA_HOME": None,
    "paddle.utils.download.is_url": lambda path: path.startswith(("http://", "https://")),
    "paddle.vision.transforms.functional._is_numpy_image": is_array_image,
    "paddle.vision.transforms.functional._is_pil_image": is_pil_image,
    "paddle.vision.transforms.functional._is_tensor_image": paddle.is_tensor,
}
