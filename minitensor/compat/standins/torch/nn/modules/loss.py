"""Losses as layers. Their weights are buffers, so they move with the layer."""

from typing import Any

from ..._tensor import Tensor
from ..functional._losses import Flag, chosen
from ._stateless import Stateless, layer
from .module import Module

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CTCLoss", "CosineEmbeddingLoss", "CrossEntropyLoss", "HuberLoss",
    "KLDivLoss", "L1Loss", "MSELoss", "MarginRankingLoss", "NLLLoss", "SmoothL1Loss", "TripletMarginLoss",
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
