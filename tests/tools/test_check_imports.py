import pytest

from check_imports import check


def problems(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return check(root)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("minitensor/__init__.py", "from minitensor import amp"),
        ("minitensor/ops/math.py", "from ..core import tensor\nfrom . import shape\nimport numpy"),
        ("minitensor/nn/layer.py", "import minitensor.io"),
        ("minitensor/kernels/matmul.py", "import numba\nfrom llvmlite import ir"),
        ("minitensor/core/tensor.py", "if TYPE_CHECKING:\n    from minitensor.nn import Layer"),
        ("minitensor/compat/paddle.py", "import minitensor"),
        ("amp/scaler.py", "from ..optimizer import SGD"),
    ],
)
def test_allowed(tmp_path, file, text):
    assert problems(tmp_path, {file: text}) == []


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("minitensor/core/tensor.py", "import minitensor.ops.math", ":1: core imports ops"),
        ("minitensor/core/__init__.py", "from .. import ops", ":1: core imports ops"),
        ("minitensor/_files.py", "def load():\n    from .nn import Layer", ":2: _files imports nn"),
        ("optim/adam.py", "from minitensor import amp", ":1: optimizer imports amp"),
        ("devices/status.py", "from ..core import Tensor", ":1: device imports core"),
        ("amp/scaler.py", "import optim", ":1: optim is installed as minitensor.optimizer"),
        ("minitensor/nn/layer.py", "import minitensor", ":1: nn imports all of minitensor"),
        ("minitensor/nn/layer.py", "from minitensor import zeros", ":1: minitensor.zeros is in no layer"),
        ("minitensor/extras.py", "", ": extras is in no layer"),
        ("minitensor/ops/math.py", "from numba import njit", ":1: numba may be imported only"),
        ("minitensor/__init__.py", "import llvmlite.ir", ":1: llvmlite may be imported only"),
    ],
)
def test_refused(tmp_path, file, text, message):
    [problem] = problems(tmp_path, {file: text})
    assert problem.startswith(file + message)


def test_cycle_within_a_layer(tmp_path):
    files = {"minitensor/nn/layer.py": "from .. import io", "minitensor/io.py": "from . import nn"}
    [problem] = problems(tmp_path, files)
    assert problem in ("import cycle: nn -> io -> nn", "import cycle: io -> nn -> io")
