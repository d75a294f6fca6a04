"""`minitensor prescribe`: what it prints is pasted into the script, which must then be healthy."""

import re
import subprocess
import sys

import pytest

PADDLE = """\
import paddle
from paddle import nn
class Gate(nn.Layer):
    def forward(self, x):
        big = (x * {gain}).exp()
        return big / (big + 1)
model = nn.Sequential(nn.Linear(4, 4, nn.initializer.Constant(0.25)), Gate())
optimizer = paddle.optimizer.SGD({rate}, model.parameters())
model = paddle.amp.decorate(model, level="O2")
scaler = paddle.amp.GradScaler(True, {scale}, use_dynamic_loss_scaling=False)
custom_black_list = None
# paste
for _ in range(3):
    with paddle.amp.auto_cast(level="O2", custom_black_list=custom_black_list):
        loss = model(paddle.ones([2, 4])).astype("float32").mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    optimizer.clear_grad()
"""
TORCH = """\
import torch
from apex import amp
model = torch.nn.Sequential(*(torch.nn.Linear(4, 4, bias=False) for _ in range(2)), torch.nn.LayerNorm(4))
for layer, value in zip(model, (100.0, {weight})):
    torch.nn.init.constant_(layer.weight, value)
optimizer = torch.optim.SGD(model.cuda().parameters(), 0.0)
model, optimizer = amp.initialize(model, optimizer, loss_scale={scale}, verbosity=0)
# paste
for _ in range(3):
    with amp.scale_loss(model(torch.ones(2, 4).cuda())[0, 0], optimizer) as scaled:
        scaled.backward()
    optimizer.step()
    optimizer.zero_grad()
"""


def command(folder, script, *arguments):
    (folder / "train.py").write_text(script)
    line = [sys.executable, "-m", "minitensor", *arguments, "train.py"]
    return subprocess.run(line, cwd=folder, capture_output=True, text=True)


def pasted(script, prescription):
    lines = script.splitlines()
    for number, statement in re.findall(r"# At train.py:(\d+), write:\n(.*)", prescription):
        lines[int(number) - 1] = statement
    return "\n".join(lines).replace("# paste", re.sub(r"# At train.py:\d+, write:\n.*", "", prescription))


@pytest.mark.parametrize(
    ("script", "wanted", "needless"),
    [
        (PADDLE.format(gain=12, rate=0.0, scale=128), ["'exp'"], ["GradScaler", "SGD"]),
        (
            PADDLE.format(gain=1, rate=1e-5, scale=2**22),
            ["multi_precision=True", "GradScaler(True, "],
            ["list"],
        ),
        (TORCH.format(weight=100.0, scale=1.0), ["if name in ['1']"], ["initialize"]),
    ],
    ids=["list", "scale and masters", "layer"],
)
def test_the_pasted_lines_cure_the_script(tmp_path, script, wanted, needless):
    done = command(tmp_path, script, "prescribe")
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(each in done.stdout for each in wanted), done.stdout
    assert not any(each in done.stdout for each in needless), done.stdout
    assert "no findings" in command(tmp_path, pasted(script, done.stdout), "doctor").stdout


HEALTHY = PADDLE.format(gain=1, rate=0.0, scale=128)
SINKING = """\
import torch
x = torch.zeros(1).cuda().requires_grad_()
optimizer, scaler = torch.optim.SGD([x], 0.1), torch.amp.GradScaler(init_scale=1.0)
for _ in range(3):
    optimizer.zero_grad()
    scaler.scale(x.half().sqrt()).backward()
    scaler.step(optimizer)
    scaler.update()
"""


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        (HEALTHY.replace("range(3)", "range(10**9)"), 0, "2 applied"),
        (HEALTHY.replace("# paste", "1 / 0"), 1, "ZeroDivisionError"),
        (HEALTHY.replace("# paste", "print(paddle.log(-paddle.ones([1])))"), 1, "No change"),
        (SINKING, 1, "No change"),
        ("print()", 1, "nothing was checked"),
    ],
    ids=["healthy", "crash", "incurable", "sinking", "idle"],
)
def test_only_a_healthy_script_is_called_so(tmp_path, script, status, words):
    done = command(tmp_path, script, "prescribe", "--steps=2")
    assert (done.returncode, "is healthy" in done.stdout) == (status, not status) and words in done.stdout
