"""`jit.load`: a saved program as a layer. The file holds only data, so loading runs no code."""

import json
import os
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from minitensor._common.conversion import to_array
from minitensor._common.files.atomic import PathLike
from minitensor._tensor import Parameter, Tensor
from minitensor.core.formats import as_format
from minitensor.core.rounding import Array
from minitensor.core.tensor import describe
from minitensor.device import resolve
from minitensor.nn import Layer

from ._inputs import leaves
from ._program import FORMAT, SUFFIX, VERSION, known_ops, run


class TranslatedLayer(Layer):
    """What `jit.load` returns. It always computes as the model did in eval mode, and can be trained.

    Call it with the tensors that the `input_spec` described. Its parameters are `param_0`, `param_1`...
    """

    def __init__(self, program: dict[str, Any], arrays: Sequence[Array]) -> None:
        super().__init__()
        self._program, self._constants = program, arrays[len(program["parameters"]) :]
        for i, entry in enumerate(program["parameters"]):
            parameter = Parameter(Tensor._wrap(arrays[i], resolve(None)), entry["trainable"])
            parameter.name = entry["name"]
            self.add_parameter(f"param_{i}", parameter)

    def forward(self, *inputs: Any) -> Any:
        """Run the program."""
        given = [Tensor(x) if isinstance(x, np.ndarray) else x for x in leaves(inputs)]
        specs, lengths = self._program["inputs"], dict[str, int]()
        if len(given) != len(specs) or not all(isinstance(x, Tensor) for x in given):
            raise TypeError(f"this saved model takes {len(specs)} tensors and nothing else: {specs}")
        for i, (x, spec) in enumerate(zip(given, specs, strict=True)):
            pairs = zip(spec["shape"], x.shape, strict=False)
            wanted = [
                lengths.setdefault(size, actual) if isinstance(size, str) else size for size, actual in pairs
            ]
            if (x._format.name, x.ndim, x.shape) != (spec["dtype"], len(spec["shape"]), wanted):
                raise ValueError(
                    f"input {i} of this saved model must be {spec['dtype']}{spec['shape']}, got "
                    f"{describe(x)}. Lengths with one name must be equal; to free a fixed one, save with "
                    "None in the InputSpec."
                )
        tensors = [*given, *self.parameters()]
        return run(self._program, tensors, self._constants, tensors[-1]._device if tensors else resolve(None))


def load(path: PathLike) -> TranslatedLayer:
    """Read what `jit.save` wrote with the same `path`, onto the current device."""
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"jit.load: path must be the one given to jit.save, got {path!r}")
    file = os.fspath(path).removesuffix(SUFFIX) + SUFFIX
    if not os.path.isfile(file):
        raise ValueError(
            f"jit.load: there is no {file}. It reads only what minitensor's jit.save wrote, and not "
            "Paddle's .json, .pdmodel or .pdiparams files."
        )
    try:
        with open(file, "rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            program = json.loads(archive["program"].tobytes())
            if (program["format"], program["version"]) != (FORMAT, VERSION):
                raise ValueError(f"it has format version {program['version']!r}; upgrade minitensor")
            stored = (archive[f"arr_{i}"] for i in range(len(archive) - 1))
            arrays = [
                to_array(a.view(as_format(*a.dtype.names).storage) if a.dtype.names else a) for a in stored
            ]
        if unknown := {step["op"] for step in program["steps"] if "op" in step} - known_ops().keys():
            raise ValueError(f"it uses the op {min(unknown)!r}; upgrade minitensor")
        return TranslatedLayer(program, arrays)
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,  # a damaged offset makes zipfile seek before the start
        RuntimeError,  # a damaged flag says that it is encrypted, or packed in an unknown way
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"jit.load: cannot read {file}: {error}") from None
