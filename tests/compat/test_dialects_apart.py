"""Importing one dialect changes nothing in another."""

import subprocess
import sys

SCRIPT = """
import minitensor as paddle

def seen():
    x = paddle.ones([1], "float16")
    with paddle.amp.diagnose() as report:
        x * 60000 * 2
    try:
        paddle.concat([x, x.float()])
    except ValueError as error:
        words = str(error), report.findings[0].message
    return repr(x.dtype), dir(x.dtype), dir(x), dir(paddle), paddle.get_device(), words

before = seen()
import apex.amp, torch, torch_npu
assert seen() == before and before[0] == "paddle.float16"
assert repr(torch.ones(1).half().dtype) == "torch.float16" and torch.ones(1).dtype is torch.float32
assert paddle.ones([1], torch.float16).dtype == torch.float16
"""


def test_importing_the_standins_leaves_paddle_as_it_was():
    subprocess.run([sys.executable, "-m", "minitensor", "run", "-c", SCRIPT], check=True)
