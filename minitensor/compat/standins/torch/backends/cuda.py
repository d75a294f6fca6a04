"""cuBLAS's switches. Only those for TF32 have an effect: halves are always summed in float32."""

from types import SimpleNamespace

from .. import _tf32
from .cudnn import is_available


class _Matmul(SimpleNamespace):
    fp32_precision = _tf32.fp32_precision("matmul")

    @property
    def allow_tf32(self) -> bool:
        """Whether float32 matrix products may run in TF32."""
        return _tf32.allowed(_tf32.state()["matmul_precision"] != "highest", "matmul")

    @allow_tf32.setter
    def allow_tf32(self, value: bool) -> None:
        _tf32.set_matmul_precision("high" if _tf32.checked_bool("allow_tf32", value) else "highest")


matmul = _Matmul(allow_fp16_reduced_precision_reduction=True, allow_bf16_reduced_precision_reduction=True)
is_built = is_available
