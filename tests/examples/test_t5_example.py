"""The T5 example on a tiny random model, with an overflow planted. Nothing is downloaded."""

import re

import t5_overflow
from tiny_models import T5, t5_weights, write_model

LAYER = "block.1.layer.1.DenseReluDense.wo"


def run(folder, weights, capsys):
    t5_overflow.main(["--model", write_model(folder, T5, weights), "--text", "w3 w14 w15 w9 w26 w5"])
    return capsys.readouterr().out


def test_the_planted_overflow_is_named_and_cured(tmp_path, capsys):
    weights = t5_weights()
    weights[f"encoder.{LAYER}.weight"] *= 30_000
    output = run(tmp_path, weights, capsys)
    assert "outputs are inf or NaN" in output and f"forward_overflow: matmul_v2 in layer {LAYER}," in output
    assert float(re.search(r"With that code: all finite, and ([\d.]+)%", output)[1]) < 1


def test_a_healthy_model_needs_no_cure(tmp_path, capsys):
    output = run(tmp_path, t5_weights(), capsys)
    assert "O2 float16: all finite" in output and "no findings" in output and "With that code" not in output
