"""Find and cure a real overflow: the encoder of flan-t5-small, at O2 in float16.

T5 was trained in bfloat16, and nothing kept its activations within float16's range.
The first run downloads the model (310 MB) from the Hugging Face hub. It needs the `hub` extra.
"""

import argparse
import math
import sys
from typing import Any

import minitensor as paddle
import minitensor.nn.functional as F
import pretrained
from minitensor import Tensor, nn

MODEL = "google/flan-t5-small"
TEXT = "Translate English to German: The house is wonderful."

Config = dict[str, Any]


# ---------------------------------------------------------------- the model, with the checkpoint's names


class RMSNorm(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.weight = self.create_parameter(
            [config["d_model"]], default_initializer=nn.initializer.Constant(1)
        )
        self.epsilon = config["layer_norm_epsilon"]

    def forward(self, x: Tensor) -> Tensor:
        x = x.astype("float32")
        return self.weight * x * paddle.rsqrt(x.square().mean(axis=-1, keepdim=True) + self.epsilon)


class Attention(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.heads, inner = config["num_heads"], config["num_heads"] * config["d_kv"]
        self.q, self.k, self.v = (nn.Linear(config["d_model"], inner, bias_attr=False) for _ in range(3))
        self.o = nn.Linear(inner, config["d_model"], bias_attr=False)

    def forward(self, x: Tensor, position_bias: Tensor) -> Tensor:
        batch, length, _ = x.shape
        query, key, value = (
            layer(x).reshape([batch, length, self.heads, -1]).transpose([0, 2, 1, 3])
            for layer in (self.q, self.k, self.v)
        )
        weights = F.softmax(paddle.matmul(query, key, transpose_y=True) + position_bias)  # T5 does not scale
        return self.o(paddle.matmul(weights, value).transpose([0, 2, 1, 3]).reshape([batch, length, -1]))


class GatedFeedForward(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.wi_0 = nn.Linear(config["d_model"], config["d_ff"], bias_attr=False)
        self.wi_1 = nn.Linear(config["d_model"], config["d_ff"], bias_attr=False)
        self.wo = nn.Linear(config["d_ff"], config["d_model"], bias_attr=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.wo(F.gelu(self.wi_0(x), approximate=True) * self.wi_1(x))


class Block(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        attention = nn.LayerDict({"layer_norm": RMSNorm(config), "SelfAttention": Attention(config)})
        feed_forward = nn.LayerDict(
            {"layer_norm": RMSNorm(config), "DenseReluDense": GatedFeedForward(config)}
        )
        self.layer = nn.LayerList([attention, feed_forward])

    def forward(self, x: Tensor, position_bias: Tensor) -> Tensor:
        attention, feed_forward = self.layer
        x = x + attention["SelfAttention"](attention["layer_norm"](x), position_bias)
        return x + feed_forward["DenseReluDense"](feed_forward["layer_norm"](x))


def bucket(offset: int, buckets: int, max_distance: int) -> int:
    """Each direction has half the buckets. Near offsets get one each, and far ones share by logarithm."""
    side, near, distance = buckets // 2, buckets // 4, abs(offset)
    if distance >= near:
        distance = min(
            near + int(math.log2(distance / near) / math.log2(max_distance / near) * near), side - 1
        )
    return distance + side * (offset > 0)


class Encoder(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.buckets = config["relative_attention_num_buckets"], config["relative_attention_max_distance"]
        self.embed_tokens = nn.Embedding(config["vocab_size"], config["d_model"])
        self.position_bias = nn.Embedding(self.buckets[0], config["num_heads"])
        self.block = nn.LayerList([Block(config) for _ in range(config["num_layers"])])
        self.final_layer_norm = RMSNorm(config)

    def forward(self, ids: Tensor) -> Tensor:
        places = range(ids.shape[1])
        buckets = [[bucket(key - query, *self.buckets) for key in places] for query in places]
        position_bias = self.position_bias(paddle.to_tensor(buckets, place=ids.place)).transpose([2, 0, 1])
        x = self.embed_tokens(ids)
        for block in self.block:
            x = block(x, position_bias)
        return self.final_layer_norm(x)


def build(config: Config, weights: dict[str, Tensor]) -> Encoder:
    model = Encoder(config)
    renamed = {
        "shared.weight": "embed_tokens.weight",
        "encoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight": "position_bias.weight",
    }
    weights = {renamed.get(key, key.removeprefix("encoder.")): each for key, each in weights.items()}
    for name, layer in model.named_sublayers():
        if isinstance(layer, nn.Linear) and (key := f"{name}.weight") in weights:
            weights[key] = weights[key].t()  # the checkpoint has torch's [out, in]
    pretrained.set_weights(model, weights)
    return model


# ---------------------------------------------------------------- the overflow


def compare(label: str, output: Tensor, exact: Tensor) -> None:
    if bad := int(paddle.logical_not(paddle.isfinite(output)).sum()):
        print(f"{label}: {bad} of {output.size} outputs are inf or NaN.\n")
    else:
        print(f"{label}: all finite, and {float((output - exact).norm() / exact.norm()):.2%} from float32.\n")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default=MODEL, help="a name on the hub, or a folder (default: %(default)s)"
    )
    parser.add_argument("--text", default=TEXT, help="what to encode")
    args = parser.parse_args(argv)
    try:
        config, tokenizer, weights = pretrained.load(args.model, "t5")
        model = build(config, weights)
    except pretrained.LoadError as error:
        sys.exit(f"error: {error}")

    ids = paddle.to_tensor([tokenizer.encode(args.text).ids])
    with paddle.no_grad():  # on the CPU, since some chips multiply even float32 matrices in float16
        exact = model.to("cpu")(ids.cpu()).to(ids.place)
    model.to(ids.place)
    model = paddle.amp.decorate(model, level="O2", dtype="float16")

    @paddle.no_grad()
    def step() -> Tensor:
        with paddle.amp.auto_cast(level="O2", dtype="float16"):
            return model(ids)

    with paddle.amp.diagnose() as report:
        output = step()
    compare("O2 float16", output, exact)
    print(report, end="\n\n")

    prescription = paddle.amp.prescribe(step)
    if prescription.layers:
        exec(prescription.code, {"paddle": paddle, "model": model})  # in your own script, paste it
        compare("\nWith that code", step(), exact)


if __name__ == "__main__":
    main()
