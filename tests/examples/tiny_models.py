"""Folders like those on the model hub, with tiny random models in them."""

import json

import numpy as np
import tokenizers

import minitensor as paddle

WORDS = [f"w{index}" for index in range(50)]
GPT2 = {
    "model_type": "gpt2", "vocab_size": len(WORDS), "bos_token_id": 0, "n_positions": 32, "n_embd": 16,
    "n_head": 2, "n_layer": 2, "layer_norm_epsilon": 1e-5, "attn_pdrop": 0.1, "embd_pdrop": 0.1,
    "resid_pdrop": 0.1,
}  # fmt: skip
T5 = {
    "model_type": "t5", "vocab_size": len(WORDS), "d_model": 16, "d_kv": 4, "num_heads": 2, "d_ff": 24,
    "num_layers": 3, "layer_norm_epsilon": 1e-6, "relative_attention_num_buckets": 8,
    "relative_attention_max_distance": 16, "feed_forward_proj": "gated-gelu",
}  # fmt: skip


def random_weights(shapes):
    random = np.random.default_rng(0)
    return {key: random.normal(0, 0.5, shape).astype("float32") for key, shape in shapes.items()}


def gpt2_weights():
    shapes = {"wte.weight": (50, 16), "wpe.weight": (32, 16)}
    layers = {"ln_f": (16,)}
    for block in "h.0", "h.1":
        layers |= {f"{block}.ln_1": (16,), f"{block}.attn.c_attn": (16, 48), f"{block}.attn.c_proj": (16, 16)}
        layers |= {f"{block}.ln_2": (16,), f"{block}.mlp.c_fc": (16, 64), f"{block}.mlp.c_proj": (64, 16)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    weights = random_weights({f"transformer.{key}": shape for key, shape in shapes.items()})
    weights["transformer.wpe.weight"] *= 10  # or it would say one word over and over
    weights["transformer.ln_f.bias"] /= 10
    return weights


def t5_weights():
    shapes = {"final_layer_norm": (16,), "block.0.layer.0.SelfAttention.relative_attention_bias": (8, 2)}
    attention = {"q": (8, 16), "k": (8, 16), "v": (8, 16), "o": (16, 8)}
    feed_forward = {"wi_0": (24, 16), "wi_1": (24, 16), "wo": (16, 24)}
    for block in "block.0", "block.1", "block.2":
        shapes |= {f"{block}.layer.{part}.layer_norm": (16,) for part in (0, 1)}
        shapes |= {f"{block}.layer.0.SelfAttention.{name}": shape for name, shape in attention.items()}
        shapes |= {f"{block}.layer.1.DenseReluDense.{name}": shape for name, shape in feed_forward.items()}
    shapes = {f"encoder.{name}.weight": shape for name, shape in shapes.items()}
    return random_weights(shapes | {"shared.weight": (50, 16)})


def write_model(folder, config, weights):
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel(dict(zip(WORDS, range(50), strict=True)), "w0")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    paddle.save(weights, folder / "model.safetensors", safetensors=True)
    return str(folder)
