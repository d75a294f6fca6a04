"""A pretrained model's settings, tokenizer and weights, from the Hugging Face hub or from a folder."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import minitensor as paddle

FILES = ("config.json", "tokenizer.json", "model.safetensors")


class LoadError(Exception):
    """The model cannot be had. The message says why."""


class Unreachable(LoadError):
    """The hub did not give a file, and its cache has no copy."""


class Pretrained(NamedTuple):
    config: dict[str, Any]
    tokenizer: Tokenizer
    weights: dict[str, paddle.Tensor]


def find(name: str, file: str) -> str:
    if Path(name).is_dir():
        return str(Path(name, file))
    try:
        return hf_hub_download(name, file)
    except ValueError as error:
        raise LoadError(f"{name} is neither a folder nor the name of a model on the hub") from error
    except OSError as error:
        raise Unreachable(
            f"could not get {file} of {name} from the Hugging Face hub ({type(error).__name__}). Check the "
            f"name and the network, or pass --model a folder that holds {', '.join(FILES)}."
        ) from error


def load(name: str, model_type: str) -> Pretrained:
    """Read the model called `name` on the hub, or the one in that folder."""

    def read(file: str, parse: Any) -> Any:
        path = find(name, file)
        try:
            return parse(path)
        except Exception as error:  # tokenizers raises no narrower class
            raise LoadError(f"cannot read {path}: {error}") from error

    config = read(FILES[0], lambda path: dict(json.loads(Path(path).read_bytes())))
    if config.get("model_type") != model_type:
        raise LoadError(f"{name} is a model of type {config.get('model_type')}, not {model_type}")
    return Pretrained(config, read(FILES[1], Tokenizer.from_file), read(FILES[2], paddle.load))


def set_weights(model: paddle.nn.Layer, weights: dict[str, paddle.Tensor]) -> None:
    """Give the model all its weights. `set_state_dict` alone would only warn of one that is missing."""
    state = model.state_dict()
    for key, tensor in state.items():
        if key not in weights or weights[key].shape != tensor.shape:
            raise LoadError(f"{FILES[2]} has no {key} of shape {list(tensor.shape)}")
    model.set_state_dict({key: weights[key].astype(tensor.dtype) for key, tensor in state.items()})
