"""The NPU's settings. All are accepted, but only HF32's and the deterministic level have an effect."""

from types import SimpleNamespace
from typing import Any

from minitensor._errors import UpstreamWarning, one_of, warn
from minitensor.device import get_switch, is_deterministic, of_kind, set_deterministic, set_switch

from .._chips import is_first_generation

__all__ = [
    "aclnn", "config", "conv", "is_jit_compile_false", "matmul", "set_compile_mode",
    "set_deterministic_level", "set_option",
]  # fmt: skip


class _Hf32:
    def __init__(self, *switches: str) -> None:
        self._switches = switches

    @property
    def allow_hf32(self) -> bool:
        """Whether the float32 inputs of these products are rounded to HF32, on a chip that has it."""
        return get_switch("hf32", self._switches[0])

    @allow_hf32.setter
    def allow_hf32(self, value: bool) -> None:
        if not isinstance(value, bool):
            raise TypeError(f"allow_hf32 must be a bool, but got {type(value).__name__}")
        for switch in self._switches:
            set_switch("hf32", switch, value)


matmul, conv, aclnn = _Hf32("matmul", "rnn"), _Hf32("conv"), _Hf32("conv")
config = SimpleNamespace(allow_internal_format=False)

_CHOICES = {
    "ACL_PRECISION_MODE": ("allow_fp32_to_fp16", "must_keep_origin_dtype"),
    "ACL_OP_SELECT_IMPL_MODE": ("high_performance", "high_precision"),
    "ACL_AICORE_NUM": tuple(map(str, range(1, 33))),
    "ACL_OP_DEBUG_LEVEL": tuple("01234"),
    "ACL_OP_COMPILER_CACHE_MODE": ("disable", "enable", "force"),
}
_TAKE_ANY_VALUE = """
    ACL_DEBUG_DIR ACL_OPTYPELIST_FOR_IMPLMODE ACL_OP_COMPILER_CACHE_DIR ACL_OP_DEBUG_OPTION ALLOW_CONV_HF32
    ALLOW_INTERNAL_FORMAT ALLOW_MATMUL_HF32 CUBE_MATH_TYPE FORCE_ACLNN_OP_LIST MM_BMM_ND_ENABLE
    NPU_FUZZY_COMPILE_BLACKLIST OP_HOOK_ENABLE STRONG_CONSISTENCY TORCH_NPU_USE_COMPATIBLE_IMPL autotune
    autotunegraphdumppath bmmv2_enable jitCompile jitCompileInit mdldumpconfigpath mdldumpswitch
"""
_options: dict[str, str] = {}


def set_option(option: dict[str, Any]) -> None:
    """Only the two options for HF32 have an effect: the profile decides what `ACL_PRECISION_MODE` would.

    A name or a value that torch_npu refuses gives an `UpstreamWarning`.
    """
    if not isinstance(option, dict):
        raise TypeError(f"npu option must be a dict, got {type(option).__name__}")
    for name, value in option.items():
        if name in _CHOICES and str(value) not in _CHOICES[name]:
            problem = f"value of {name} should be in {list(_CHOICES[name])} but got {value}"
            warn(f"set_option: {problem}; torch_npu raises ValueError", UpstreamWarning)
        elif name not in (*_CHOICES, *_TAKE_ANY_VALUE.split()):
            warn(
                f"set_option: invalid npu option name {name!r}; torch_npu raises RuntimeError",
                UpstreamWarning,
            )
        elif name == "ALLOW_MATMUL_HF32":
            matmul.allow_hf32 = value == "enable"
        elif name == "ALLOW_CONV_HF32":
            conv.allow_hf32 = value in ("enable", "")
        _options[name] = str(value)


def set_compile_mode(jit_compile: bool = False) -> None:
    """No effect, but on `is_jit_compile_false`."""
    set_option({"jitCompile": "enable" if jit_compile else "disable"})


def is_jit_compile_false() -> bool:
    """Whether compiling is off. Until `set_compile_mode` is called, it is on only on the 910A."""
    default = "enable" if is_first_generation(of_kind("npu").profile) else "disable"
    return _options.get("jitCompile", default) != "enable"


def set_deterministic_level(level: int) -> None:
    """Turn the deterministic switch off with 0, or on with 1, 2 or 3, which are all the same here."""
    enabled = one_of("set_deterministic_level", "level", level, range(4)) > 0
    if enabled != is_deterministic():
        warn(f"deterministic level {level} also sets torch.use_deterministic_algorithms({enabled})")
        set_deterministic(enabled)
