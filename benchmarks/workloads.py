"""What the benchmarks time. Each builder takes a framework's name, and returns a function to call."""

import contextlib
import importlib
import itertools
import os
import sysconfig
from collections.abc import Callable
from typing import Any

import numpy as np
from real_models import llama_block, mobilenet_v3, resnet50, transformers_llama  # noqa: F401

Work = Callable[[], Any]


def mlp(nn: Any, sizes: list[int]) -> Any:
    layers = [layer for pair in itertools.pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def cnn(
    nn: Any, channels: tuple[int, ...] = (3, 32, 64, 128), side: int = 32, separable: bool = False
) -> Any:
    conv, norm, pool = (
        getattr(nn, f"{name}2D", None) or getattr(nn, f"{name}2d")
        for name in ("Conv", "BatchNorm", "MaxPool")
    )
    layers = []
    for before, after in itertools.pairwise(channels):
        if separable and before > 3:
            layers += [conv(before, before, 3, padding=1, groups=before), conv(before, after, 1)]
        else:
            layers += [conv(before, after, 3, padding=1)]
        layers += [norm(after), nn.ReLU(), pool(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels[-1] * (side // 8) ** 2, 10))


def transformer(nn: Any, activation: str = "relu", dropout: float = 0.0) -> Any:
    options = {"batch_first": True} if nn.__name__ == "torch.nn" else {}
    layers = [nn.TransformerEncoderLayer(256, 4, 1024, dropout, activation, **options) for _ in range(2)]
    return nn.Sequential(*layers, nn.Linear(256, 10), nn.Flatten(0, 1))


def lstm(nn: Any, width: int) -> Any:
    class Tagger(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.lstm = nn.LSTM(
                width, width, 2, **({} if nn.__name__ == "torch.nn" else {"time_major": True})
            )
            self.head = nn.Linear(width, 10)

        def forward(self, x: Any) -> Any:
            return self.head(self.lstm(x)[0]).flatten(0, 1)

    return Tagger()


MODELS = {  # how to build it, the shape of a batch, and the number of labels
    "MLP": (lambda nn: mlp(nn, [784, 1024, 1024, 10]), (256, 784), 256),
    "CNN": (cnn, (64, 3, 32, 32), 64),
    "Transformer": (transformer, (8, 128, 256), 1024),
    "Toy": (lambda nn: mlp(nn, [10, 10, 5]), (32, 10), 32),
    "odd MLP": (lambda nn: mlp(nn, [781, 1009, 997, 11]), (251, 781), 251),
    "odd CNN": (lambda nn: cnn(nn, (3, 29, 61, 113), 28), (61, 3, 28, 28), 61),
    "depthwise CNN": (lambda nn: cnn(nn, separable=True), (64, 3, 32, 32), 64),
    "GELU Transformer": (lambda nn: transformer(nn, "gelu", 0.1), (8, 128, 256), 1024),
    "LSTM of 256": (lambda nn: lstm(nn, 256), (35, 32, 256), 35 * 32),
    "LSTM of 64": (lambda nn: lstm(nn, 64), (35, 32, 64), 35 * 32),
    "Llama block": (lambda nn: llama_block(nn, 256, 4, 688, 128), (8, 128, 256), 1024),
    "odd Llama block": (lambda nn: llama_block(nn, 360, 6, 970, 99), (5, 99, 360), 495),
    "ResNet-50": (resnet50, (4, 3, 160, 160), 4),
    "MobileNetV3": (mobilenet_v3, (8, 3, 224, 224), 8),
    "small MLP": (lambda nn: mlp(nn, [256, 256, 256, 10]), (512, 256), 512),
    "ten times the depth": (lambda nn: mlp(nn, [256] * 21 + [10]), (512, 256), 512),
    "ten times the parameters": (lambda nn: mlp(nn, [256, 2560, 256, 10]), (512, 256), 512),
    "deep MLP": (lambda nn: mlp(nn, [256] * 17 + [10]), (8192, 256), 8192),
}


def step(
    framework: str,
    model: str,
    level: str,
    dtype: str,
    device: str = "gpu",
    loss_scale: float = 1024.0,
    batches: int = 1,
) -> Work:
    """Forward, backward, the scaler if the dtype is float16, and Adam. `batches` multiplies the batch."""
    build, shape, labels = MODELS[model]
    rng, library = np.random.default_rng(0), importlib.import_module(framework)
    x = rng.standard_normal((shape[0] * batches, *shape[1:]), np.float32)
    y = rng.integers(0, 5, labels * batches)
    half, scaled = level != "O0", dtype == "float16"
    if framework == "torch":
        library.manual_seed(0)
        net, x, y = build(library.nn), library.from_numpy(x), library.from_numpy(y)
        optimizer = library.optim.Adam(net.parameters(), 1e-5, fused=True)
        scaler = library.amp.GradScaler("cpu", loss_scale, enabled=scaled)
        clear, cast = optimizer.zero_grad, lambda: library.autocast("cpu", getattr(library, dtype))
    else:
        library.set_device(device if framework == "minitensor" else "cpu")
        library.seed(0)
        net, x, y = build(library.nn), library.to_tensor(x), library.to_tensor(y)
        optimizer = library.optimizer.Adam(1e-5, parameters=net.parameters(), use_multi_tensor=True)
        if level == "O2":
            library.amp.decorate(net, optimizer, level, dtype)
        scaler = library.amp.GradScaler(scaled, loss_scale, incr_every_n_steps=10**9)
        clear, cast = optimizer.clear_grad, lambda: library.amp.auto_cast(level=level, dtype=dtype)

    def run() -> None:
        with cast() if half else contextlib.nullcontext():
            loss = library.nn.functional.cross_entropy(net(x), y)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        clear()

    return run


def matmul(framework: str, dtype: str) -> Work:
    arrays = np.random.default_rng(0).standard_normal((2, 1024, 1024), np.float32)
    library = importlib.import_module(framework)
    if framework == "torch":
        a, b = library.from_numpy(arrays).to(getattr(library, dtype))
    else:
        a, b = arrays if framework == "numpy" else library.to_tensor(arrays, dtype)
    return lambda: a @ b


def chip_matmul(framework: str, chip: str, dtype: str, size: int) -> Work:
    """A square product as a chip adds it. Of the peers, mmasim runs an A100's float16, and mmaemu float8."""
    arrays = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    if framework == "minitensor":
        library = importlib.import_module(framework)
        a, b = library.to_tensor(arrays, place=chip).astype(dtype)
        if dtype == "float16":
            return lambda: a @ b
        return lambda: library.linalg.fp8_fp8_half_gemm_fused(a, b, transpose_y=True)
    torch = importlib.import_module("torch")
    (a, b), one = torch.from_numpy(arrays).to(getattr(torch, dtype)), torch.tensor(1.0)
    if framework == "mmaemu":
        product = importlib.import_module(framework).scaled_mm
        return lambda: product(a, b.t(), one, one, out_dtype=torch.float16, profile="hopper", splitk=1)
    os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")  # it compiles a file, with ninja
    product = importlib.import_module("mmasim.nv_ptx.sim").MMA("Ampere", "m16n8k16.f32.f16.f16.f32")
    return lambda: product(a, b, torch.zeros(size, size))


def one_row(framework: str, dtype: str) -> Work:
    weight = np.random.default_rng(0).standard_normal((3000, 1100), np.float32)
    if framework != "numpy":
        weight = importlib.import_module(framework).to_tensor(weight, dtype)
    x = weight[:1]
    return lambda: x @ weight.T


def adamw(framework: str) -> Work:
    """10M elements: ours in float16 with float32 masters, PyTorch's in float32."""
    weight, grad = np.random.default_rng(0).standard_normal((2, 10_000_000), np.float32)
    library = importlib.import_module(framework)
    if framework == "torch":
        parameter = library.nn.Parameter(library.from_numpy(weight))
        parameter.grad = library.from_numpy(grad)
        return library.optim.AdamW([parameter], fused=True).step
    parameter = library.nn.Parameter(library.to_tensor(weight, "float16"))
    parameter.grad = library.to_tensor(grad, "float16")
    return library.optimizer.AdamW(parameters=[parameter], multi_precision=True).step


def diagnosed(framework: str, *settings: Any) -> Work:
    """`step` while the doctor watches."""
    run, watching = step(framework, *settings), importlib.import_module(framework).amp.diagnose()
    watching.__enter__()
    return lambda: (run(), watching)
