"""cuBLAS's switches, which have no effect: float32 is never TF32, and halves are summed in float32."""

from types import SimpleNamespace

from .cudnn import is_available

matmul = SimpleNamespace(
    allow_tf32=False, allow_fp16_reduced_precision_reduction=True, allow_bf16_reduced_precision_reduction=True
)
is_built = is_available
