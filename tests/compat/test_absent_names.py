"""Under the runner, every name of Paddle's can be imported. Each test has a process of its own."""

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
with lacks("paddle.version.with_mkl"):
    bool(paddle.version.with_mkl)
try:
    1 / 0
except (EnforceNotMet, ZeroDivisionError):
    pass
assert "fft" not in [*dir(paddle), *paddle.__all__, *vars(paddle)]
""",
    "a name that Paddle lacks fails here too": """
assert not hasattr(paddle.nn, "Linaer") and not hasattr(paddle.static, "Porgram")
assert importlib.util.find_spec("paddle.fluid") is None and importlib.util.find_spec("paddle.fft")
for statement in "import paddle.fluid", "import paddle.nn.layer.nrom", "from paddle.fft import ftt":
    with pytest.raises(ImportError, match="minitensor does not have paddle"):
        exec(statement)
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
