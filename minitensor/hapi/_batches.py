"""The half of `Model` that handles one batch, and keeps its state in files. The loops are in `_model.py`."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from minitensor import _world, amp, distributed, jit, nn, ops
from minitensor._common.files.atomic import PathLike
from minitensor._errors import UpstreamWarning, one_of, warn
from minitensor._files import load, save
from minitensor._tensor import Tensor
from minitensor._tensor.creation import to_tensor
from minitensor.autograd import no_grad
from minitensor.device import is_compiled_with_cuda
from minitensor.metric import Metric
from minitensor.static import InputSpec

_LISTS = "custom_white_list", "custom_black_list"
_SCALER = (
    "init_loss_scaling", "incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf",
    "use_dynamic_loss_scaling",
)  # fmt: skip


def as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _tensors(values: Any) -> list[Tensor]:
    return [to_tensor(each) for each in as_list(values)]


def _arrays(tensors: Any) -> list[Any]:
    return [each.numpy() for each in as_list(tensors)]


def _from_all_ranks(tensor: Tensor) -> Tensor:
    distributed.all_gather(parts := list[Tensor](), tensor)
    return ops.concat(parts)


class Batches:
    def __init__(self, network: nn.Layer, inputs: Any = None, labels: Any = None) -> None:
        if not isinstance(network, nn.Layer):
            raise TypeError(f"Model: network must be a Layer, got {type(network).__name__}")
        for spec in *as_list(inputs), *as_list(list(labels.values()) if isinstance(labels, dict) else labels):
            if not isinstance(spec, InputSpec) or spec.name is None:
                raise ValueError(f"Model: inputs and labels are described by named InputSpecs, got {spec!r}")
        self.network, self.mode, self.stop_training = network, "train", False
        self._inputs = as_list(inputs)  # as declared
        self._first_inputs: list[InputSpec] = []
        self._optimizer: Any = None
        self._loss: Callable[..., Any] | None = None
        self._metrics: list[Metric] = []
        self._scaler: amp.GradScaler | None = None
        self._amp: dict[str, Any] = {"enable": False, "level": "O0"}  # the arguments of auto_cast
        self._has_halves = self._has_trained = False
        self._unseen: int | None = None  # samples of this evaluation: any more are the sampler's padding
        self._replica = network
        if _world.size() > 1:
            distributed.init_parallel_env()
            self._replica = distributed.DataParallel(network)

    def parameters(self, *args: Any, **kwargs: Any) -> list[Any]:
        """The network's."""
        return self.network.parameters(*args, **kwargs)

    def prepare(
        self,
        optimizer: Any = None,
        loss: Callable[..., Any] | None = None,
        metrics: Metric | Sequence[Metric] | None = None,
        amp_configs: str | Mapping[str, Any] | None = None,
    ) -> None:
        """Choose how to train and score.

        Args:
            loss: Takes the outputs and then the labels. It may return several losses, which are added.
            amp_configs: "O0", "O1" or "O2"; or a dict with that as "level" (by default "O1"),
                `custom_white_list`, `custom_black_list`, and `GradScaler`'s settings. As in Paddle, the half
                is float16, `auto_cast` covers only the network in training, and only a GPU's weights are
                decorated at O2.
        """
        if loss is not None and not callable(loss):
            raise TypeError(f"prepare: loss must be a Layer or a function, got {loss!r}")
        if not all(isinstance(each, Metric) for each in as_list(metrics)):
            raise TypeError(f"prepare: metrics must be instances of paddle.metric.Metric, got {metrics!r}")
        given = amp_configs or "O0"
        configs: dict[str, Any] = {"level": given} if isinstance(given, str) else {"level": "O1", **given}
        level = one_of("prepare", "the level of amp_configs", configs["level"], ("O0", "O1", "O2"))
        for key in configs if level != "O0" else ():
            one_of("prepare", "each key of amp_configs", key, ("level", *_LISTS, *_SCALER))
        clip = getattr(optimizer, "_grad_clip", None)
        if level == "O2" and clip and not isinstance(clip, nn.ClipGradByGlobalNorm | nn.ClipGradByNorm):
            raise AssertionError("prepare: Only ClipGradByNorm and ClipGradByGlobalNorm are supported at O2")

        settings = {key: configs[key] for key in _SCALER if key in configs}
        self._scaler, self._has_trained = None if level == "O0" else amp.GradScaler(**settings), False
        self._amp = {key: configs.get(key) for key in ("level", *_LISTS)} | {"enable": level != "O0"}
        self._optimizer, self._loss, self._metrics = optimizer, loss, as_list(metrics)
        if level == "O2" and self.mode == "train" and is_compiled_with_cuda():
            amp.decorate(self.network, optimizer, level="O2")
            self._has_halves = True

    # ---- One batch

    def _begin(self, mode: str, inputs: Any) -> list[Tensor]:
        self.mode, tensors = mode, _tensors(inputs)
        (self.network.train if mode == "train" else self.network.eval)()
        self._first_inputs = self._first_inputs or [InputSpec(each.shape, each.dtype) for each in tensors]
        return tensors

    def _infer(self, inputs: list[Tensor]) -> list[Tensor]:
        try:
            return as_list(self.network(*inputs))
        except (TypeError, ValueError):  # how an op refuses two dtypes. Any other error comes again below.
            if not self._has_halves:
                raise
        with amp.auto_cast(**self._amp):
            outputs = as_list(self.network(*inputs))
        warn(
            "at O2 this network is evaluated under auto_cast here. Paddle uses none, and raises since "
            "float32 meets the float16 weights. Use O1, or cast in forward.",
            UpstreamWarning,
        )
        return outputs

    def _score(self, losses: list[Tensor], outputs: list[Tensor], labels: list[Tensor]) -> Any:
        scores = [each.update(*_arrays(each.compute(*outputs, *labels))) for each in self._metrics]
        return (_arrays(losses), scores) if losses and scores else _arrays(losses) or scores

    def train_batch(self, inputs: Any, labels: Any = None, update: bool = True) -> Any:
        """Add one batch's gradients and, if `update`, step and clear them.

        Return the list of losses or, with metrics, that and the list of their values.
        """
        if self._optimizer is None or self._loss is None:
            raise AssertionError("model not ready, please call `model.prepare(optimizer, loss)` first")
        inputs, labels, self._has_trained = self._begin("train", inputs), _tensors(labels), True
        with amp.auto_cast(**self._amp):
            outputs = as_list(self._replica(*inputs))
        losses = as_list(self._loss(*outputs, *labels))
        total = ops.add_n(losses) if self._scaler is None else self._scaler.scale(ops.add_n(losses))
        total.backward()
        if update:
            if self._scaler is None:
                self._optimizer.minimize(total)
            else:
                self._scaler.minimize(self._optimizer, total)
            self.network.clear_gradients()
        return self._score(losses, outputs, labels)

    def eval_batch(self, inputs: Any, labels: Any = None) -> Any:
        """Score one batch: the losses, the metrics' values, or both. Metrics see every rank's samples."""
        with no_grad():
            outputs, labels = self._infer(self._begin("eval", inputs)), _tensors(labels)
            losses = as_list(self._loss and self._loss(*outputs, *labels))
            if _world.size() > 1:
                outputs, labels = (
                    [_from_all_ranks(x)[: self._unseen] for x in xs] for xs in (outputs, labels)
                )
            return self._score(losses, outputs, labels)

    def predict_batch(self, inputs: Any) -> list[np.ndarray]:
        """The outputs for one batch. As in Paddle, on GPUs they are every rank's."""
        with no_grad():
            outputs = self._infer(self._begin("test", inputs))
            together = _world.size() > 1 and is_compiled_with_cuda()
            return _arrays([*map(_from_all_ranks, outputs)] if together else outputs)

    def _input_count(self) -> int:
        """How many fields of a batch are inputs. The rest are labels."""
        arguments = inspect.signature(self.network.forward).parameters.values()
        return len(self._inputs) or sum(each.kind <= each.POSITIONAL_OR_KEYWORD for each in arguments)

    # ---- Files

    def save(self, path: PathLike, training: bool = True) -> None:
        """On rank 0, write `path` + ".pdparams", and ".pdopt" and ".pdscaler" if there is state for them.

        With `training=False`, write the network for inference instead, as `jit.save` does.
        """
        if _world.rank():
            return
        if training:
            parts = {"pdparams": self.network, "pdopt": self._optimizer, "pdscaler": self._scaler}
            for suffix, part in parts.items():
                if part is not None and ((state := part.state_dict()) or part is self.network):
                    save(state, f"{os.fspath(path)}.{suffix}")
            return
        if not (self._inputs or self._first_inputs):
            raise RuntimeError("Saving inference model needs 'inputs' or running before saving.")
        if not self._inputs:
            shapes = [list(each.shape) for each in self._first_inputs]
            warn(f"save: Model was given no 'inputs', so the saved network takes only the shapes {shapes}")
        jit.save(self.network, path, self._inputs or self._first_inputs)

    def load(self, path: PathLike, skip_mismatch: bool = False, reset_optimizer: bool = False) -> None:
        """Read what `save` wrote. Call `prepare` first, for the optimizer and scaler to get their state.

        Args:
            skip_mismatch: Pass over weights that are absent or of another shape, and then the optimizer too.
            reset_optimizer: Leave the optimizer as it is.
        """
        stem, suffix = os.path.splitext(path)
        stem += "" if suffix in (".pdparams", ".pdopt", ".pdmodel") else suffix
        saved, weights = load(f"{stem}.pdparams"), {}
        for name, weight in self.network.state_dict().items():
            shape = saved[name].shape if name in saved else None
            if shape == weight.shape:
                weights[name] = saved[name]
                continue
            problem = f"{name} is not found in {stem}.pdparams."
            if shape is not None:
                problem = (
                    f"{name} receives a shape {list(shape)}, but the expected shape is {list(weight.shape)}."
                )
            if not skip_mismatch:
                raise ValueError(f"{problem} Pass skip_mismatch=True to load the rest.")
            warn(f"Skip loading for {name}. {problem}")
            weights[name], reset_optimizer = weight, True

        def state(part: Any, suffix: str) -> Any:
            return load(stem + suffix) if part is not None and os.path.exists(stem + suffix) else None

        optimizer = None if reset_optimizer else state(self._optimizer, ".pdopt")
        scaler = state(self._scaler, ".pdscaler")  # every file is read before anything changes
        self.network.set_state_dict(weights)
        if optimizer:
            self._optimizer.set_state_dict(optimizer)
        if scaler and self._scaler:
            before = self._scaler.state_dict()
            self._scaler.load_state_dict(scaler)
            if not self._has_trained and self._scaler.state_dict() != before:
                warn(
                    f"{stem}.pdscaler is loaded here, but Paddle passes over it until the model has trained "
                    "on a batch, and starts again from the first loss scale",
                    UpstreamWarning,
                )
