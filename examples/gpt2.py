"""Generate text with GPT-2 in float32, float16 and bfloat16, and compare the speeds.

The first run downloads distilgpt2 (350 MB) from the Hugging Face hub. It needs the `hub` extra.
This is ordinary Paddle code, but for the import.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import minitensor as paddle
import minitensor.nn.functional as F
import pretrained
from minitensor import Tensor, nn

MODEL = "distilbert/distilgpt2"
PROMPT = "The best way to learn a new language is"
DTYPES = ["float32", "float16", "bfloat16"]

Config = dict[str, Any]
Cache = dict[nn.Layer, tuple[Tensor, Tensor]]  # each attention layer's keys and values so far


# ---------------------------------------------------------------- the model, with the checkpoint's names


class Attention(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, self.heads = config["n_embd"], config["n_head"]
        self.c_attn = nn.Linear(width, 3 * width)
        self.c_proj = nn.Linear(width, width)
        self.dropout = nn.Dropout(config["attn_pdrop"])

    def forward(self, x: Tensor, mask: Tensor, cache: Cache) -> Tensor:
        batch, length, width = x.shape
        heads = self.c_attn(x).reshape([batch, length, 3 * self.heads, -1]).transpose([0, 2, 1, 3])
        query, key, value = paddle.split(heads, 3, axis=1)  # each [batch, heads, length, features]
        if self in cache:
            key = paddle.concat([cache[self][0], key], axis=2)
            value = paddle.concat([cache[self][1], value], axis=2)
        cache[self] = key, value

        # Scaling the query, and not the scores, keeps them further from float16's limit.
        scores = paddle.matmul(query * query.shape[-1] ** -0.5, key, transpose_y=True)
        weights = self.dropout(F.softmax(scores + mask))
        mixed = paddle.matmul(weights, value).transpose([0, 2, 1, 3])
        return self.c_proj(mixed.reshape([batch, length, width]))


class MLP(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config["n_embd"]
        self.c_fc = nn.Linear(width, 4 * width)
        self.c_proj = nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.c_proj(F.gelu(self.c_fc(x), approximate=True))


class Block(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(config["n_embd"], config["layer_norm_epsilon"])
        self.attn = Attention(config)
        self.ln_2 = nn.LayerNorm(config["n_embd"], config["layer_norm_epsilon"])
        self.mlp = MLP(config)
        self.dropout = nn.Dropout(config["resid_pdrop"])

    def forward(self, x: Tensor, mask: Tensor, cache: Cache) -> Tensor:
        x = x + self.dropout(self.attn(self.ln_1(x), mask, cache))
        return x + self.dropout(self.mlp(self.ln_2(x)))


class GPT2(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.wte = nn.Embedding(config["vocab_size"], config["n_embd"])
        self.wpe = nn.Embedding(config["n_positions"], config["n_embd"])
        self.dropout = nn.Dropout(config["embd_pdrop"])
        self.h = nn.LayerList([Block(config) for _ in range(config["n_layer"])])
        self.ln_f = nn.LayerNorm(config["n_embd"], config["layer_norm_epsilon"])

    def forward(self, ids: Tensor, cache: Cache | None = None) -> Tensor:
        """The logits of the token after each of `ids`, which follow those in `cache` and are added to it."""
        cache = {} if cache is None else cache
        start = cache[self.h[0].attn][0].shape[2] if cache else 0
        end = start + ids.shape[1]
        x = self.dropout(self.wte(ids) + self.wpe(paddle.arange(start, end)))
        mask = paddle.triu(paddle.full([end - start, end], float("-inf")), diagonal=start + 1)
        for block in self.h:
            x = block(x, mask, cache)
        return paddle.matmul(self.ln_f(x), self.wte.weight, transpose_y=True)


def build(config: Config, weights: dict[str, Tensor]) -> GPT2:
    model = GPT2(config)
    pretrained.set_weights(model, {key.removeprefix("transformer."): each for key, each in weights.items()})
    model.eval()
    return model


# ---------------------------------------------------------------- generating


def auto_cast(dtype: str) -> AbstractContextManager:
    if dtype == "float32":
        return paddle.amp.auto_cast(enable=False)
    # Embeddings are on Paddle's black list even at O2, which would widen the whole table for each token.
    return paddle.amp.auto_cast(custom_white_list=["lookup_table_v2"], level="O2", dtype=dtype)


def generate(model: GPT2, prompt: list[int], count: int, dtype: str) -> Iterator[int]:
    """The likeliest next token, `count` times over. With the cache, each pass sees only what is new."""
    ids, cache = paddle.to_tensor([prompt]), {}
    for _ in range(count):
        with paddle.no_grad(), auto_cast(dtype):
            ids = model(ids, cache)[:, -1].argmax(axis=-1, keepdim=True)
        yield ids.item()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default=MODEL, help="a name on the hub, or a folder (default: %(default)s)"
    )
    parser.add_argument("--prompt", default=PROMPT, help="the text to continue")
    parser.add_argument("--tokens", type=int, default=40, help="how many to generate (default: %(default)s)")
    parser.add_argument("--dtype", choices=DTYPES, help="use only this one")
    args = parser.parse_args(argv)
    if args.tokens < 2:
        parser.error("--tokens must be at least 2")

    try:
        config, tokenizer, weights = pretrained.load(args.model, "gpt2")
        prompt = tokenizer.encode(args.prompt).ids or [config["bos_token_id"]]
        if len(prompt) + args.tokens > config["n_positions"]:
            parser.error(f"--prompt and --tokens must come to at most {config['n_positions']} tokens")
        for dtype in [args.dtype] if args.dtype else DTYPES:
            if dtype == "bfloat16" and not paddle.amp.is_bfloat16_supported():
                print("This device has no bfloat16.")
                continue
            model = build(config, weights)
            if dtype != "float32":
                model = paddle.amp.decorate(model, level="O2", dtype=dtype)
            list(generate(model, prompt, 2, dtype))  # compiles the kernels

            stream = generate(model, prompt, args.tokens, dtype)
            tokens = [next(stream)]  # this pass reads the whole prompt, so it is not timed
            start = time.perf_counter()
            tokens += stream
            speed = (args.tokens - 1) / (time.perf_counter() - start)
            print(
                f"{dtype}: {speed:.1f} tokens/s\n{tokenizer.decode(prompt + tokens).rstrip()}\n", flush=True
            )
    except pretrained.LoadError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
