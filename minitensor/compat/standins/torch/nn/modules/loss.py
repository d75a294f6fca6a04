"""Losses as layers. Their weights are buffers, so they move with the layer."""

from typing import Any

from ..._tensor import Tensor
from ..functional._losses import Flag, chosen
from ._stateless import Stateless, layer
from .linear import PairwiseDistance
from .module import Module

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CTCLoss", "CosineEmbeddingLoss", "CrossEntropyLoss",
    "HingeEmbeddingLoss", "HuberLoss", "KLDivLoss", "L1Loss", "MSELoss", "MarginRankingLoss",
    "MultiLabelMarginLoss", "MultiLabelSoftMarginLoss", "MultiMarginLoss", "NLLLoss", "SmoothL1Loss",
    "SoftMarginLoss", "TripletMarginLoss", "TripletMarginWithDistanceLoss",
]  # fmt: skip


class _Loss(Module):
    """A base for losses, your own too."""

    def __init__(self, size_average: Flag = None, reduce: Flag = None, reduction: str = "mean") -> None:
        super().__init__()
        self.reduction = chosen(size_average, reduce, reduction)


class _WeightedLoss(_Loss):
    """A base for losses of your own that have a weight."""

    def __init__(
        self,
        weight: Tensor | None = None,
        size_average: Flag = None,
        reduce: Flag = None,
        reduction: str = "mean",
    ) -> None:
        super().__init__(size_average, reduce, reduction)
        self.register_buffer("weight", weight)


class _Derived(Stateless, _Loss):
    def _keep(self, **options: Any) -> None:
        for name in "weight", "pos_weight":
            if name in options:
                self.register_buffer(name, options.pop(name))
        if "distance_function" in options:  # if it is a module, its parameters are this one's too
            given = options.pop("distance_function")
            self.distance_function = PairwiseDistance() if given is None else given
        old_form = options.pop("size_average", None), options.pop("reduce", None)
        super()._keep(**options | {"reduction": chosen(*old_form, options["reduction"])})


MSELoss = layer("MSELoss", "mse_loss", takes="size_average reduce reduction", base=_Derived)
L1Loss = layer("L1Loss", "l1_loss", takes="size_average reduce reduction", base=_Derived)
HuberLoss = layer("HuberLoss", "huber_loss", takes="reduction delta", base=_Derived)
SmoothL1Loss = layer("SmoothL1Loss", "smooth_l1_loss", base=_Derived)
KLDivLoss = layer("KLDivLoss", "kl_div", base=_Derived)
BCELoss = layer("BCELoss", "binary_cross_entropy", base=_Derived)
BCEWithLogitsLoss = layer("BCEWithLogitsLoss", "binary_cross_entropy_with_logits", base=_Derived)
NLLLoss = layer("NLLLoss", "nll_loss", base=_Derived)
CrossEntropyLoss = layer("CrossEntropyLoss", "cross_entropy", base=_Derived)
MarginRankingLoss = layer("MarginRankingLoss", "margin_ranking_loss", base=_Derived)
CosineEmbeddingLoss = layer("CosineEmbeddingLoss", "cosine_embedding_loss", base=_Derived)
TripletMarginLoss = layer("TripletMarginLoss", "triplet_margin_loss", base=_Derived)
CTCLoss = layer("CTCLoss", "ctc_loss", takes="blank reduction zero_infinity", base=_Derived)
TripletMarginWithDistanceLoss = layer(
    "TripletMarginWithDistanceLoss", "triplet_margin_with_distance_loss", base=_Derived
)
HingeEmbeddingLoss = layer("HingeEmbeddingLoss", "hinge_embedding_loss", base=_Derived)
SoftMarginLoss = layer("SoftMarginLoss", "soft_margin_loss", base=_Derived)
MultiMarginLoss = layer("MultiMarginLoss", "multi_margin_loss", base=_Derived)
MultiLabelMarginLoss = layer("MultiLabelMarginLoss", "multilabel_margin_loss", base=_Derived)
MultiLabelSoftMarginLoss = layer("MultiLabelSoftMarginLoss", "multilabel_soft_margin_loss", base=_Derived)
