"""An ordinary Paddle script: a small language model, trained at O2 on lines of text.

It trains in float32, and has a bug in float16. docs/guide.md finds it.
"""

import argparse
import inspect

import paddle
import paddle.nn.functional as F
from paddle import nn


class Block(nn.Layer):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiHeadAttention(width, 4)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x, mask):
        normed = self.norm(x)
        return x + self.attention(normed, attn_mask=mask) + self.mlp(normed)


class Model(nn.Layer):
    def __init__(self, layers, width):
        super().__init__()
        self.embedding = nn.Embedding(256, width)
        self.blocks = nn.LayerList([Block(width) for _ in range(layers)])
        self.head = nn.Linear(width, 256)

    def forward(self, tokens):
        earlier = paddle.tril(paddle.ones([tokens.shape[1]] * 2))
        written = (tokens != 0).astype("float32")[:, None, None]
        mask = (1 - earlier * written) * -1e9
        x = self.embedding(tokens)
        for block in self.blocks:
            x = block(x, mask)
        return self.head(x)


def batches(size, length=48):
    """Lines of Python's own source, as bytes, padded on the left with zeros."""
    lines = [line.strip().encode()[:length] for line in inspect.getsource(argparse).splitlines()]
    tokens = paddle.to_tensor([[*line.rjust(length, b"\0")] for line in lines if len(line) > 1])
    while True:
        yield tokens[paddle.randint(0, len(tokens), [size])]


parser = argparse.ArgumentParser()
parser.add_argument("--layers", type=int, default=24)
parser.add_argument("--width", type=int, default=1024)
parser.add_argument("--batch", type=int, default=64)
args = parser.parse_args()

paddle.seed(0)
model = Model(args.layers, args.width)
optimizer = paddle.optimizer.AdamW(3e-3, parameters=model.parameters())
model, optimizer = paddle.amp.decorate(model, optimizer, level="O2")
scaler = paddle.amp.GradScaler(init_loss_scaling=1024)

for step, tokens in zip(range(10_000), batches(args.batch), strict=False):
    with paddle.amp.auto_cast(level="O2"):
        logits = model(tokens[:, :-1])
    loss = F.cross_entropy(logits.astype("float32"), tokens[:, 1:], ignore_index=0)
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    optimizer.clear_grad()
    if step % 10 == 0:
        print(f"step {step}: loss {loss.item():.1f}")
