"""Norms and matrix algebra (`paddle.linalg`)."""

from .ops.float8 import fp8_fp8_half_gemm_fused
from .ops.layout import matrix_transpose
from .ops.matrices import cholesky, det, matrix_power, multi_dot, slogdet, solve, svdvals, vecdot
from .ops.matrices import inverse as inv
from .ops.products import matmul
from .ops.slicing import diagonal
from .ops.statistics import matrix_norm, norm, vector_norm

__all__ = [
    "cholesky", "det", "diagonal", "fp8_fp8_half_gemm_fused", "inv", "matmul", "matrix_norm", "matrix_power",
    "matrix_transpose", "multi_dot", "norm", "slogdet", "solve", "svdvals", "vecdot", "vector_norm",
]  # fmt: skip
