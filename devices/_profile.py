"""A chip as data. The engine asks a profile what it does, never what it is called."""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Profile:
    """How one kind of simulated chip computes.

    Attributes:
        name: What `set_device` calls it.
        kind: The type of its places, such as the "gpu" in "gpu:0".
        count: How many such devices the simulated machine has.
        amp: Whether `auto_cast`, `decorate` and `GradScaler` work on it.
        missing_kernels: (op name, half dtype) pairs that `auto_cast` runs in float32 for want of a kernel.
        composed_ops: Ops that Paddle builds from smaller ones here, which changes the dtype they return.
    """

    name: str
    _: KW_ONLY
    kind: str = "npu"
    count: int = 8
    amp: bool = True
    missing_kernels: frozenset[tuple[str, str]] = frozenset()
    composed_ops: frozenset[str] = frozenset({"linear_v2", "var"})


CPU = Profile("cpu", kind="cpu", count=1, amp=False)
GPU = Profile(
    "gpu",
    kind="gpu",
    missing_kernels=frozenset(
        {
            ("nll_loss", "float16"),
            ("nll_loss", "bfloat16"),
            ("sigmoid_cross_entropy_with_logits", "float16"),
            ("sigmoid_cross_entropy_with_logits", "bfloat16"),
            ("mean", "bfloat16"),
            ("softmax_with_cross_entropy", "bfloat16"),
        }
    ),
    composed_ops=frozenset(),
)
BUILT_IN = (GPU, CPU)
