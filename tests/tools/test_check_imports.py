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


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("from minitensor.nn._layer import Layer", True),
        ("from minitensor.ops.dense import _embedding", True),
        ("from minitensor.ops import dense\ndense._embedding", True),
        ("from minitensor.ops.dense import Tensor\nTensor._wrap", False),  # a member, and not a module's name
        ("from minitensor._common.module import ModuleBase", False),
        ("from ._advice import _RECIPE", False),
    ],
)
def test_what_is_private_to_another_package_is_refused(tmp_path, text, refused):
    found = problems(tmp_path, {"amp/scaler.py": text, "minitensor/ops/dense.py": ""})
    assert ["is private to" in each for each in found] == [True] * refused
