"""The members of Paddle's Tensor that ours lacks, each of which says so.

A `__getattr__` would need no list, but it slows every read of every attribute.
"""

from typing import Any, NoReturn

from minitensor._missing import explain

_NAMES = """
angle apply apply_ as_complex as_real as_strided atleast_1d atleast_2d atleast_3d bitwise_invert
bitwise_invert_ bitwise_left_shift_ bitwise_right_shift_ block block_diag broadcast_shapes cauchy_ cdouble
cfloat cholesky cholesky_inverse cholesky_solve coalesce cols combinations complex128 complex64 cond conj
copysign copysign_ corrcoef cov create_parameter create_tensor cross crows cummax cummin cumulative_trapezoid
dense_dim diagflat diagonal_scatter digamma digamma_ dsplit eig eigvals eigvalsh equal_ fill_diagonal_tensor
fill_diagonal_tensor_ float16 float32 float64 frexp gammainc gammainc_ gammaincc gammaincc_ gammaln gammaln_
gcd gcd_ geometric_ get_map_tensor get_selected_rows get_strides get_tensor grad_ grad_fn greater_equal_
greater_than_ heaviside histogram histogram_bin_edges histogramdd householder_product hsplit i0 i0_ i0e i1 i1e
imag indices int16 int32 int64 int8 is_coalesced is_dense is_dist is_same_shape is_selected_rows is_sparse
is_sparse_coo is_sparse_csr is_tensor isreal istft kron layout lcm lcm_ ldexp ldexp_ less_ less_equal_
less_than_ lgamma lgamma_ log_normal_ logcumsumexp lstsq lu lu_unpack matrix_power mode msort multi_dot
multigammaln multigammaln_ multiplex nanmedian nanquantile nextafter nnz not_equal_ num_shard offset ormqr
pca_lowrank pin_memory pinv placements polar polygamma polygamma_ process_mesh qr quantile random_ real
reconstruct_from_ reduce_as renorm renorm_ resize_ reverse rows scatter_reduce select_scatter set_
set_string_list set_tensor set_vocab sgn shard_index signbit sinc sinc_ slice_scatter slogdet solve sparse_dim
split_with_sizes stanh stft svd_lowrank take to_dense to_sparse_coo to_sparse_csr top_p_sampling trapezoid
type uint8 unfold unique_consecutive value values vander view_as_complex view_as_real vsplit where_
"""


class _Absent:
    """It has no `__set__`, so a script may still use the name for an attribute of its own."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type) -> NoReturn:
        raise AttributeError(explain("paddle.Tensor", self._name, ()))


def attach_to(cls: type) -> None:
    """Add these to Paddle's Tensor."""
    for name in _NAMES.split():
        setattr(cls, name, _Absent(name))
