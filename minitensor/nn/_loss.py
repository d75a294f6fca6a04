"""The losses as layers. Each keeps its options under the attribute names that Paddle uses."""

from minitensor._errors import one_of
from minitensor.ops.arguments import api
from minitensor.ops.nn import ctc, losses
from minitensor.ops.nn.operands import REDUCTIONS
from minitensor.ops.typing import Tensor

from ._alias import alias
from ._layer import Layer

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CTCLoss", "CrossEntropyLoss", "KLDivLoss", "L1Loss", "MSELoss",
    "NLLLoss", "SmoothL1Loss",
]  # fmt: skip


class _Loss(Layer):
    name = _name = None  # the argument has no effect
    _reduction = alias("reduction")

    def __init__(self, reduction: str, choices: tuple[str, ...] = REDUCTIONS) -> None:
        super().__init__()
        self.reduction = one_of(type(self).__name__, "reduction", reduction, choices)


class CrossEntropyLoss(_Loss):
    """The cross-entropy between labels and the softmax of the input. See `functional.cross_entropy`."""

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        soft_label: bool = False,
        axis: int = -1,
        use_softmax: bool = True,
        label_smoothing: float = 0.0,
        name: str | None = None,
    ) -> None:
        super().__init__(reduction)
        self.weight, self.ignore_index, self.soft_label, self.axis = weight, ignore_index, soft_label, axis
        self.use_softmax, self.label_smoothing = use_softmax, label_smoothing

    @api(target="label")
    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        """The loss of logits against class numbers or, with `soft_label`, probabilities."""
        return losses.cross_entropy(
            input,
            label,
            self.weight,
            self.ignore_index,
            self.reduction,
            self.soft_label,
            self.axis,
            self.use_softmax,
            self.label_smoothing,
        )


class NLLLoss(_Loss):
    """Minus the log-probability of each label. See `functional.nll_loss`."""

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction)
        self._weight, self._ignore_index = weight, ignore_index

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        """The loss of log-probabilities against class numbers."""
        return losses.nll_loss(input, label, self._weight, self._ignore_index, self.reduction)


class MSELoss(_Loss):
    """The squared differences: their "mean", their "sum", or with "none" each of them."""

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(reduction)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        """The loss of two tensors that broadcast."""
        return losses.mse_loss(input, label, self.reduction)


class L1Loss(_Loss):
    """The absolute differences: their "mean", their "sum", or with "none" each of them."""

    def __init__(self, reduction: str = "mean", name: str | None = None) -> None:
        super().__init__(reduction)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        """The loss of two tensors that broadcast."""
        return losses.l1_loss(input, label, self.reduction)


class SmoothL1Loss(_Loss):
    """Quadratic in a difference up to `delta`, and linear beyond. See `functional.smooth_l1_loss`."""

    def __init__(
        self, reduction: str = "mean", delta: float = 1.0, is_huber: bool = True, name: str | None = None
    ) -> None:
        super().__init__(reduction)
        self.delta, self.is_huber = delta, is_huber

    @api(target="label")
    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        """The loss of two tensors of one shape."""
        return losses.smooth_l1_loss(input, label, self.reduction, self.delta, self.is_huber)


class KLDivLoss(_Loss):
    """The Kullback-Leibler divergence. See `functional.kl_div`."""

    def __init__(self, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction, (*REDUCTIONS, "batchmean"))
        self.log_target = log_target

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        """The loss of log-probabilities against probabilities or, with `log_target`, their logarithms."""
        return losses.kl_div(input, label, self.reduction, self.log_target)


class BCELoss(_Loss):
    """The cross-entropy of yes-or-no predictions. See `functional.binary_cross_entropy`."""

    def __init__(
        self, weight: Tensor | None = None, reduction: str = "mean", name: str | None = None
    ) -> None:
        super().__init__(reduction)
        self.weight = weight

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        """The loss of probabilities against labels from 0 to 1."""
        return losses.binary_cross_entropy(input, label, self.weight, self.reduction)


class BCEWithLogitsLoss(_Loss):
    """A sigmoid and `BCELoss` as one op. See `functional.binary_cross_entropy_with_logits`."""

    def __init__(
        self,
        weight: Tensor | None = None,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(reduction)
        self.weight, self.pos_weight = weight, pos_weight

    def forward(self, logit: Tensor, label: Tensor) -> Tensor:
        """The loss of logits against labels from 0 to 1."""
        return losses.binary_cross_entropy_with_logits(
            logit, label, self.weight, self.reduction, self.pos_weight
        )


class CTCLoss(_Loss):
    """The loss of labels whose places in a sequence are not known. See `functional.ctc_loss`."""

    def __init__(self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> None:
        super().__init__(reduction)
        self.blank, self.zero_infinity = blank, zero_infinity

    def forward(
        self,
        log_probs: Tensor,
        labels: Tensor,
        input_lengths: Tensor,
        label_lengths: Tensor,
        norm_by_times: bool = False,
    ) -> Tensor:
        """The loss of logits of shape [time, batch, classes]."""
        options = self.blank, self.reduction, norm_by_times, self.zero_infinity
        return ctc.ctc_loss(log_probs, labels, input_lengths, label_lengths, *options)
