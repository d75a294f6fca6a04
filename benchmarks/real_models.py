"""Models that people run, written once for any framework's `nn`."""

import importlib
from typing import Any

import numpy as np


def _conv(nn: Any, before: int, after: int, size: int, stride: int = 1, groups: int = 1) -> list[Any]:
    """A convolution with no bias, and its batch norm."""
    if nn.__name__ == "torch.nn":
        return [nn.Conv2d(before, after, size, stride, size // 2, 1, groups, False), nn.BatchNorm2d(after)]
    conv = nn.Conv2D(before, after, size, stride, size // 2, 1, groups, bias_attr=False)
    return [conv, nn.BatchNorm2D(after)]


def _joined(nn: Any, join: Any, *branches: list[Any]) -> Any:
    """A layer that gives `join` the result of each branch. An empty branch passes its input on."""

    class Joined(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.branches = nn.ModuleList([nn.Sequential(*each or [nn.Identity()]) for each in branches])

        def forward(self, x: Any) -> Any:
            return join(*(branch(x) for branch in self.branches))

    return Joined()


def _layer(nn: Any, name: str, *arguments: Any) -> Any:
    return getattr(nn, name + ("2d" if nn.__name__ == "torch.nn" else "2D"))(*arguments)


def resnet50(nn: Any) -> Any:
    layers, before = [*_conv(nn, 3, 64, 7, 2), nn.ReLU(), _layer(nn, "MaxPool", 3, 2, 1)], 64
    for width, count in (64, 3), (128, 4), (256, 6), (512, 3):
        for block in range(count):
            stride = 2 if width > 64 and not block else 1
            main = [*_conv(nn, before, width, 1), nn.ReLU(), *_conv(nn, width, width, 3, stride), nn.ReLU()]
            main += _conv(nn, width, 4 * width, 1)
            short = [] if block else _conv(nn, before, 4 * width, 1, stride)
            layers += [_joined(nn, lambda x, y: x + y, main, short), nn.ReLU()]
            before = 4 * width
    return nn.Sequential(*layers, _layer(nn, "AdaptiveAvgPool", 1), nn.Flatten(), nn.Linear(before, 1000))


_MOBILENET_V3_SMALL = (  # the window, the width inside, that of its gate, the width after, the stride
    (3, 16, 8, 16, 2),
    (3, 72, 0, 24, 2),
    (3, 88, 0, 24, 1),
    (5, 96, 24, 40, 2),
    *[(5, 240, 64, 40, 1)] * 2,
    (5, 120, 32, 48, 1),
    (5, 144, 40, 48, 1),
    (5, 288, 72, 96, 2),
    *[(5, 576, 144, 96, 1)] * 2,
)


def mobilenet_v3(nn: Any) -> Any:
    layers, before = [*_conv(nn, 3, 16, 3, 2), nn.Hardswish()], 16
    for size, inside, gate, after, stride in _MOBILENET_V3_SMALL:
        activation = nn.ReLU if size == 3 else nn.Hardswish
        main = [*_conv(nn, before, inside, 1), activation()] if inside != before else []
        main += [*_conv(nn, inside, inside, size, stride, inside), activation()]
        if gate:
            squeeze = [_layer(nn, "AdaptiveAvgPool", 1), _layer(nn, "Conv", inside, gate, 1), nn.ReLU()]
            squeeze += [_layer(nn, "Conv", gate, inside, 1), nn.Hardsigmoid()]
            main += [_joined(nn, lambda x, y: x * y, squeeze, [])]
        main += _conv(nn, inside, after, 1)
        layers += [_joined(nn, lambda x, y: x + y, main, [])] if (stride, before) == (1, after) else main
        before = after
    layers += [*_conv(nn, before, 576, 1), nn.Hardswish(), _layer(nn, "AdaptiveAvgPool", 1), nn.Flatten()]
    return nn.Sequential(
        *layers, nn.Linear(576, 1024), nn.Hardswish(), nn.Dropout(0.2), nn.Linear(1024, 1000)
    )


def llama_block(nn: Any, width: int, heads: int, inside: int, length: int) -> Any:
    """As libraries write it: the norm, the rotation and the gate are each made of small ops."""
    library, head = importlib.import_module(nn.__name__.partition(".")[0]), width // heads
    angles = np.tile(np.arange(length)[:, None] * 1e4 ** -(np.arange(0, head, 2) / head), 2)
    tables = np.cos(angles), np.sin(angles), np.triu(np.full((length, length), -1e4), 1)
    cos, sin, mask = (library.tensor(table.astype(np.float32)) for table in tables)

    def norm(x: Any, weight: Any) -> Any:
        wide = x.float()
        return weight * (wide * library.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)

    def rotated(x: Any) -> Any:
        turned = library.cat([-x[..., head // 2 :], x[..., : head // 2]], -1)
        return x * cos.to(x.dtype) + turned * sin.to(x.dtype)

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            shapes = [(width, width)] * 4 + [(width, inside)] * 2 + [(inside, width), (width, 10)]
            self.linears = nn.ModuleList(
                [
                    nn.Linear(*shape, False)
                    if library.__name__ == "torch"
                    else nn.Linear(*shape, bias_attr=False)
                    for shape in shapes
                ]
            )
            self.first, self.second = (nn.Parameter(library.ones([width])) for _ in range(2))

        def forward(self, x: Any) -> Any:
            *inward, outward, gate, up, down, last = self.linears
            x = x.to(self.first.dtype)
            normed = norm(x, self.first)
            q, k, v = (
                each(normed).reshape([len(x), length, heads, head]).permute(0, 2, 1, 3) for each in inward
            )
            scores = rotated(q) @ rotated(k).permute(0, 1, 3, 2) * head**-0.5 + mask.to(q.dtype)
            weights = nn.functional.softmax(scores, -1, dtype=library.float32).to(v.dtype)
            x = x + outward((weights @ v).permute(0, 2, 1, 3).reshape(x.shape))
            normed = norm(x, self.second)
            return last(x + down(nn.functional.silu(gate(normed)) * up(normed))).flatten(0, 1)

    return Block()


def transformers_llama(framework: str, task: str) -> Any:
    """A training step on 4 x 128 tokens, or generating 32. Ours is float16, and PyTorch's float32."""
    ours = framework == "minitensor"
    if ours:
        importlib.import_module("minitensor.compat").install_standins()
    import torch
    import transformers

    sizes = {"hidden_size": 512, "intermediate_size": 1376, "num_hidden_layers": 4, "num_attention_heads": 8}
    config, device = transformers.LlamaConfig(vocab_size=8000, **sizes), "cuda" if ours else "cpu"
    model = transformers.LlamaForCausalLM(config).to(device)
    tokens = torch.randint(3, 8000, (4, 128)).to(device)
    if task == "generate":
        model = model.eval().to(torch.float16 if ours else torch.float32)
        return lambda: model.generate(tokens[:1, :8], min_new_tokens=32, max_new_tokens=32, pad_token_id=0)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    scaler = torch.amp.GradScaler(device, 1024.0, enabled=ours)

    def run() -> None:
        with torch.autocast(device, torch.float16, enabled=ours):
            loss = model(tokens, labels=tokens, use_cache=False).loss
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

    return run
