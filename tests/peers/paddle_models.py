"""Run models from Paddle's own source files, with whatever `import paddle` means in this process.

usage: minitensor run paddle_models.py <Paddle's vision/models folder> <folder of saved cases>
"""

import importlib
import pickle
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import paddle

STATISTICS = ("._mean", "._variance")


def import_sources(folder, file):
    """Import a file of `folder` as part of a package whose parent has `ops`, for `from ..ops import`."""
    for name, path in ("borrowed", []), ("borrowed.models", [str(folder)]):
        sys.modules.setdefault(name, ModuleType(name)).__path__ = path
    sys.modules["borrowed.ops"] = paddle.vision.ops
    return importlib.import_module(f"borrowed.models.{file}")


def arrays(named):
    return {name: np.array(tensor) for name, tensor in named if tensor is not None}


def comparable(model):
    """The model without dropout and, in float32, without corners.

    In float32 some activation lies within rounding of a ReLU's corner, or of its rival in a max pool. The
    side that it falls on changes whole gradients: Paddle's then differ from its own in float64 by 2%.
    """
    nn = paddle.nn
    for parent in model.sublayers(include_self=True):
        for name, layer in list(parent.named_children()):
            if isinstance(layer, nn.Dropout):
                layer.p = 0.0
            elif paddle.get_default_dtype() == "float32":
                if isinstance(layer, nn.ReLU | nn.ReLU6 | nn.Hardswish | nn.Hardsigmoid):
                    setattr(parent, name, nn.Softplus())
                elif isinstance(layer, nn.MaxPool2D):
                    setattr(parent, name, nn.AvgPool2D(3, 2, 1))
    return model


def one_step(model, images, labels):
    """What a training pass gives, and then the logits in eval mode, which use the new statistics."""
    logits = model(paddle.to_tensor(images))
    paddle.nn.functional.cross_entropy(logits, paddle.to_tensor(labels)).backward()
    model.eval()
    return {
        "logits": arrays([("train", logits.detach()), ("eval", model(paddle.to_tensor(images)).detach())]),
        "gradients": arrays((name, each.grad) for name, each in model.named_parameters()),
        "statistics": arrays(item for item in model.state_dict().items() if item[0].endswith(STATISTICS)),
    }


def main(sources, cases):
    for path in Path(cases).glob("*.case"):
        file, name, options, images, labels = pickle.loads(path.read_bytes())
        paddle.set_default_dtype(str(images.dtype))
        model = comparable(getattr(import_sources(sources, file), name)(**options))
        problems = model.set_state_dict(paddle.load(str(path.with_suffix(".pdparams"))))
        assert problems == ([], []), problems
        result = one_step(model, images, labels) | {"engine": paddle.__name__}
        path.with_suffix(".result").write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
