"""Under the runner, every name of upstream's can be imported. Each test has a process of its own."""

import subprocess
import sys

import pytest

import minitensor

PRELUDE = """
import importlib.util, typing, pytest, paddle
lacks = lambda name: pytest.raises(NotImplementedError, match=f"minitensor does not have {name}. It covers")
"""

CASES = {
    "deep paths give the real thing": """
from paddle.nn.layer.norm import BatchNorm2D
from paddle.nn.functional.activation import relu
from paddle.tensor.manipulation import concat
from paddle.optimizer.adamw import AdamW
from paddle.base.framework import in_dygraph_mode
import paddle.amp.auto_cast, paddle.amp.grad_scaler as scalers
from paddle.amp.auto_cast import amp_guard
assert (BatchNorm2D, relu, concat) == (paddle.nn.BatchNorm2D, paddle.nn.functional.relu, paddle.concat)
assert AdamW is paddle.optimizer.AdamW and scalers.GradScaler is paddle.amp.GradScaler
assert paddle.nn.layer.norm.F is paddle.nn.functional and paddle.tensor.creation.triu is paddle.triu
assert paddle.tensor([1.0]).item() == 1 and in_dygraph_mode() and paddle.__version__ == "3.3.1"
with paddle.amp.auto_cast():  # still the function, and not the module
    assert amp_guard is paddle.amp.auto_cast
""",
    "a placeholder can be named in any way, and used in none": """
from paddle.static import Program
from paddle.nn.layer.loss import HSigmoidLoss
from paddle.base.core import EnforceNotMet
import paddle.sparse.nn

class Mine(Program, paddle.nn.Layer, option=1):
    def f(self, x: Program | None, y: typing.Optional[Program], z: list[Program[int]]): ...

assert HSigmoidLoss is paddle.nn.HSigmoidLoss and not isinstance(1, Program)
assert paddle.complex64 != paddle.float32
for use in Program, Mine:
    with lacks("paddle.static.Program"):
        use()
with lacks("paddle.fft.fft"):
    paddle.fft.fft(paddle.ones([2]))
for use in lambda x: x * 2, lambda x: paddle.ones([1]) + x, list, float:
    with lacks("paddle.complex64"):
        use(paddle.complex64)
with pytest.raises(TypeError, match="unsupported dtype <paddle.complex64, which minitensor lacks>"):
    paddle.ones([1], paddle.complex64)
with lacks("paddle.dataset.common.DATA_HOME"):
    bool(paddle.dataset.common.DATA_HOME)
try:
    1 / 0
except (EnforceNotMet, ZeroDivisionError):
    pass
assert "fft" not in [*dir(paddle), *paddle.__all__, *vars(paddle)]
""",
    "a placeholder never stops an import": """
import pathlib, tempfile
from paddle.distributed.fleet.meta_parallel import PipelineLayer
from paddle.utils.cpp_extension import CUDA_HOME
from paddle.vision.datasets.flowers import DATA_MD5

class Tracked(paddle.nn.Layer, metaclass=type("Meta", (type,), {})): ...
class Piped(Tracked, PipelineLayer): ...

assert issubclass(Piped, PipelineLayer) and not issubclass(Tracked, PipelineLayer)
assert not CUDA_HOME and len(DATA_MD5) == 32
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "lib.py").write_text("import paddle\\n@paddle.static.name_scope('a')\\ndef f(): ...")
    with pytest.MonkeyPatch.context() as patch, lacks("paddle.static.name_scope"):
        patch.syspath_prepend(folder)
        import lib
        imported = True
        lib.f()
assert imported
""",
    "trainers find the internals that they use": """
import importlib.metadata
import numpy as np
from paddle.common_ops_import import convert_dtype
from paddle.framework import core
from paddle.nn.functional.conv import _conv_nd

assert vars(paddle.nn.layer.activation)["ReLU"] is paddle.nn.ReLU
assert "RReLU" not in dir(paddle.nn.layer.activation) or "RReLU" in dir(paddle.nn)
assert importlib.metadata.version("paddlepaddle") == paddle.version.full_version == "3.3.1"
assert list(map(convert_dtype, (paddle.bfloat16, np.dtype("uint16"), "int8"))) == ["uint16", "uint16", "int8"]
assert isinstance(paddle.framework._current_expected_place(), paddle.CUDAPlace)
assert isinstance(paddle.nn.BatchNorm2D(1), paddle.nn.layer.norm._BatchNormBase)

states, first = paddle.get_rng_state(), paddle.rand([3]).tolist()
assert len(states) == core.get_cuda_device_count()
for index, state in enumerate(states):
    core.default_cuda_generator(index).set_state(state)
assert paddle.rand([3]).tolist() == first

conv, x = paddle.nn.Conv2D(2, 2, 3, padding="same"), paddle.rand([1, 2, 4, 4])
y = _conv_nd(x, conv.weight, conv.bias, 1, conv._updated_padding, conv._padding_algorithm)
assert y.equal_all(conv(x))
""",
    "detectors find the raw ops that they call": """
from paddle import _C_ops, _legacy_C_ops
from paddle.common_ops_import import LayerHelper, check_type

boxes, scores = paddle.to_tensor([[[0.0, 0, 4, 4], [0, 0, 4, 3]]]), paddle.to_tensor([[[0.5, 0.75]]])
check_type(boxes, "boxes", paddle.Tensor, "nms")
with pytest.raises(AttributeError, match="no static graph"):
    LayerHelper("nms", boxes=boxes).append_op()
out, index, counts = _C_ops.multiclass_nms3(boxes, scores, None, 0.1, -1, -1, 0.5, True, 1.0, -1)
assert (out.tolist(), index.tolist(), counts.tolist()) == ([[0, 0.75, 0, 0, 4, 3]], [[1]], [1])
limits = "score_threshold", 0.1, "post_threshold", 0.0, "nms_top_k", -1, "keep_top_k", -1
out, index, counts = _legacy_C_ops.matrix_nms(boxes, scores, *limits, "background_label", -1)
assert (out[:, 1].tolist(), index.tolist(), counts.tolist()) == ([0.75, 0.125], [[1], [0]], [2])
moves = _legacy_C_ops.box_coder(boxes[0, :1], None, boxes[0, :1] + 2, "axis", 0, "variance", [0.25] * 4)
assert moves.tolist() == [[[2, 2, 0, 0]]]
values, order = _legacy_C_ops.argsort(scores[0, 0], "axis", 0, "descending", True)
assert (values.tolist(), order.tolist()) == ([0.75, 0.5], [1, 0])
""",
    "a name that Paddle lacks fails here too": """
assert not hasattr(paddle.nn, "Linaer") and not hasattr(paddle.static, "Porgram")
assert importlib.util.find_spec("paddle.fluid") is None and importlib.util.find_spec("paddle.fft")
for statement in "import paddle.fluid", "import paddle.nn.layer.nrom", "from paddle.fft import ftt":
    with pytest.raises(ImportError, match="minitensor does not have paddle"):
        exec(statement)
""",
    "torch's stand-ins have the same": """
import torch, torch.fx, torch_npu.profiler, apex.fp16_utils
from torch.nn.modules.flatten import Flatten
from torch.utils.data._utils.collate import default_collate
from torchvision.models.detection import FasterRCNN
from torch.optim import adamw
from torch.optim.sgd import SGD
assert (adamw.AdamW, SGD) == (torch.optim.AdamW, torch.optim.SGD)
assert Flatten is torch.nn.Flatten and default_collate is torch.utils.data.default_collate
assert not isinstance(torch.ones(1), torch.fx.Proxy) and "fx" not in dir(torch)
for use in FasterRCNN, torch.distributed.send, torch_npu.npu_quant_matmul:
    with pytest.raises(NotImplementedError, match=f"stand-in does not have .*{use.__name__}"):
        use()
assert not hasattr(torch.nn, "Linaer") and importlib.util.find_spec("apex.normalization") is None
""",
    "every name can be had": """
from minitensor._common.placeholders import _entries, _lines
for module in _lines("paddle"):
    found = importlib.import_module(module)
    assert [name for name in _entries(module) if not hasattr(found, name)] == [], module
""",
}


@pytest.mark.parametrize("case", CASES)
def test_under_the_runner(case):
    subprocess.run([sys.executable, "-m", "minitensor", "run", "-c", PRELUDE + CASES[case]], check=True)


def test_a_plain_import_has_no_placeholders():
    assert not hasattr(minitensor, "fft") and not hasattr(minitensor.nn, "layer")
