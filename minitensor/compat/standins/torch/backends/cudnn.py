"""cuDNN's switches. They decide about TF32 in convolutions and recurrent layers, and about nothing else."""

import contextlib
from collections.abc import Iterator

from .. import _tf32
from .._device import is_installed as _has

benchmark, deterministic = False, False
conv, rnn = (type(name, (), {"fp32_precision": _tf32.fp32_precision(name)})() for name in ("conv", "rnn"))


def _allow_tf32(value: bool) -> None:
    precision = "tf32" if _tf32.checked_bool("allow_tf32", value) else "none"
    _tf32.change(cudnn_tf32=value, conv=precision, rnn=precision)


_tf32.give_properties(
    __name__,
    enabled=property(lambda _: _tf32.state()["cudnn_enabled"], lambda _, on: _tf32.change(cudnn_enabled=on)),
    allow_tf32=property(
        lambda _: _tf32.allowed(_tf32.state()["cudnn_tf32"], "conv", "rnn"), lambda _, on: _allow_tf32(on)
    ),
    fp32_precision=_tf32.fp32_precision("cuda"),
)


@contextlib.contextmanager
def flags(
    enabled: bool = False,
    benchmark: bool = False,
    benchmark_limit: int = 10,
    deterministic: bool = False,
    allow_tf32: bool = True,
    fp32_precision: str = "none",
    depthwise_kernel: str = "auto",
) -> Iterator[None]:
    """Set the switches for a `with` block. `benchmark_limit` and `depthwise_kernel` have no effect."""
    before, others = _tf32.state(), {name: globals()[name] for name in ("benchmark", "deterministic")}
    try:
        globals().update(benchmark=benchmark, deterministic=deterministic)
        _allow_tf32(allow_tf32)
        _tf32.fp32_precision("cuda").__set__(None, fp32_precision)
        _tf32.change(cudnn_enabled=enabled)
        yield
    finally:
        globals().update(others)
        _tf32.change(**{name: before[name] for name in before if not name.startswith(("matmul", "all"))})


def is_available() -> bool:
    """Whether there is a simulated GPU."""
    return _has("gpu")


def version() -> None:
    """None: no cuDNN is loaded."""
