"""usage: torch_rare_files.py FOLDER

Under real torch, write the less common kinds of checkpoint. `tests/samples/torch/` came from it.
"""

import argparse
import enum
import io
import pathlib
import sys
import types
from collections import OrderedDict

import torch


def of_torch_npu(module, thing):
    """Let pickle find `thing` under torch_npu's name for it. The real package needs Ascend's toolkit."""
    thing.__module__ = module
    sys.modules.setdefault("torch_npu", types.ModuleType("torch_npu"))
    sys.modules[module] = types.SimpleNamespace(**{thing.__name__: thing})


def _rebuild_npu_tensor():
    """Only its name is saved."""


class Format(enum.IntEnum):
    FRACTAL_NZ = 29

    def __reduce_ex__(self, protocol):
        return Format, (self.value,)


class OnNpu:
    """Pickles as torch_npu 2.0 and 2.7 pickle a tensor on an NPU."""

    def __init__(self, x, layout):
        self.facts = x._typed_storage(), x.storage_offset(), tuple(x.shape), x.stride(), False
        self.layout = layout

    def __reduce__(self):
        return _rebuild_npu_tensor, (*self.facts, OrderedDict(), self.layout)


def rare():
    grid, parameter = torch.arange(6.0).view(2, 3), torch.nn.Parameter(torch.ones(1))
    parameter.decay = {"rate": torch.tensor(0.5)}
    return {
        "views": [grid, grid[1, 1:], grid.half().t()],
        "negated": [torch.tensor([1 + 2j, 3 + 4j]).conj().imag, torch._neg_view(grid[0, 1])],
        "buffer": torch.nn.Buffer(torch.ones(2), persistent=False),
        "parameter": parameter,
        "version": torch.torch_version.TorchVersion("2.13.0"),
        "arguments": argparse.Namespace(data=pathlib.PurePosixPath("a/b")),
    }


def main(folder):
    of_torch_npu("torch_npu.utils.storage", _rebuild_npu_tensor)
    of_torch_npu("torch_npu.npu._format", Format)
    one = torch.ones(1)
    unsigned = {"uint16": 2**16 - 1, "uint32": 2**32 - 1, "uint64": 2**63 - 1}
    files = {
        "dtypes": {
            **{
                name: torch.tensor([0, top], dtype=getattr(torch, name))[1:] for name, top in unsigned.items()
            },
            "float8_e4m3fn": torch.tensor([-448.0]).to(torch.float8_e4m3fn),
        },
        "npu": [OnNpu(torch.eye(2).half()[1:], layout) for layout in (2, True, Format.FRACTAL_NZ)],
        "complex": one + 1j,
        "sparse": one.to_sparse(),
        "meta": one.to("meta"),
        "uint64": torch.tensor([2**63], dtype=torch.uint64),
        "uint16": torch.uint16,
    }

    def save(name, data, **options):
        torch.save(data, file := io.BytesIO(), **options)
        pathlib.Path(folder, f"{name}.pt").write_bytes(file.getvalue())

    for name, data in files.items():
        save(name, data)
    save("old_format", rare(), _use_new_zipfile_serialization=False)
    torch.serialization.set_crc32_options(False)
    save("no_crc", rare())


if __name__ == "__main__":
    main(sys.argv[1])
