"""The margin losses as layers. Each keeps its options under the attribute names that Paddle uses."""

from minitensor._errors import UpstreamWarning, warn
from minitensor.ops.arguments import api
from minitensor.ops.nn import margins
from minitensor.ops.typing import Tensor

from ._alias import alias
from ._layer import Layer
from ._loss import _Loss

__all__ = [
    "CosineEmbeddingLoss", "HingeEmbeddingLoss", "MarginRankingLoss", "MultiLabelMarginLoss",
    "MultiLabelSoftMarginLoss", "MultiMarginLoss", "PairwiseDistance", "SoftMarginLoss", "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
]  # fmt: skip


class MarginRankingLoss(_Loss):
    """`functional.margin_ranking_loss` as a layer."""

    def __init__(self, margin: float = 0.0, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(reduction)
        self.margin = margin

    def forward(self, input: Tensor, other: Tensor, label: Tensor) -> Tensor:
        return margins.margin_ranking_loss(input, other, label, self.margin, self.reduction)


class SoftMarginLoss(_Loss):
    """`functional.soft_margin_loss` as a layer."""

    def __init__(self, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(reduction)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return margins.soft_margin_loss(input, label, self.reduction)


class HingeEmbeddingLoss(_Loss):
    """`functional.hinge_embedding_loss` as a layer."""

    def __init__(self, margin: float = 1.0, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(reduction)
        self.margin = margin

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return margins.hinge_embedding_loss(input, label, self.margin, self.reduction)


class CosineEmbeddingLoss(_Loss):
    """`functional.cosine_embedding_loss` as a layer."""

    def __init__(self, margin: float = 0, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(reduction)
        if not -1 <= margin <= 1:
            raise ValueError(f"margin must be from -1 to 1, got {margin}")
        self.margin = margin

    def forward(self, input1: Tensor, input2: Tensor, label: Tensor) -> Tensor:
        return margins.cosine_embedding_loss(input1, input2, label, self.margin, self.reduction)


class PairwiseDistance(Layer):
    """`functional.pairwise_distance` as a layer."""

    eps, norm = alias("epsilon"), alias("p")

    @api(eps="epsilon")
    def __init__(
        self, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False, name: str | None = None
    ) -> None:
        super().__init__()
        self.p, self.epsilon, self.keepdim, self.name = p, epsilon, keepdim, name

    @api(torch_names=False, x1="x", x2="y")
    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return margins.pairwise_distance(x, y, self.p, self.epsilon, self.keepdim)

    def extra_repr(self) -> str:
        """`p`, and the options that are not at their defaults."""
        defaults = {"p": None, "epsilon": 1e-6, "keepdim": False, "name": None}
        return ", ".join(f"{key}={vars(self)[key]}" for key in defaults if vars(self)[key] != defaults[key])


class TripletMarginLoss(_Loss):
    """`functional.triplet_margin_loss` as a layer."""

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        epsilon: float = 1e-6,
        swap: bool = False,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction)
        self.margin, self.p, self.epsilon, self.swap = margin, p, epsilon, swap

    def forward(self, input: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        options = self.margin, self.p, self.epsilon, self.swap, self.reduction
        return margins.triplet_margin_loss(input, positive, negative, *options)


class TripletMarginWithDistanceLoss(_Loss):
    """`functional.triplet_margin_with_distance_loss` as a layer."""

    def __init__(
        self,
        distance_function: margins.Distance | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction)
        if distance_function is not None:
            warn(
                "TripletMarginWithDistanceLoss: Paddle's layer ignores distance_function; "
                "call triplet_margin_with_distance_loss instead",
                UpstreamWarning,
            )
        self.distance_function, self.margin, self.swap = distance_function, margin, swap

    def forward(self, input: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        options = self.distance_function, self.margin, self.swap, self.reduction
        return margins.triplet_margin_with_distance_loss(input, positive, negative, *options)


class MultiMarginLoss(_Loss):
    """`functional.multi_margin_loss` as a layer."""

    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Tensor | None = None,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction)
        self.p, self.margin, self.weight = p, margin, weight

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return margins.multi_margin_loss(input, label, self.p, self.margin, self.weight, self.reduction)


class MultiLabelMarginLoss(_Loss):
    """`functional.multi_label_margin_loss` as a layer."""

    def __init__(self, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(reduction)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return margins.multi_label_margin_loss(input, label, self.reduction)


class MultiLabelSoftMarginLoss(_Loss):
    """`functional.multi_label_soft_margin_loss` as a layer."""

    def __init__(
        self, weight: Tensor | None = None, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(reduction)
        self.weight = weight

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return margins.multi_label_soft_margin_loss(input, label, self.weight, self.reduction)
