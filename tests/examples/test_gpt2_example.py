"""The GPT-2 example on a tiny random model. Nothing is downloaded."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

import gpt2
import minitensor as paddle
from tiny_models import GPT2, WORDS, gpt2_weights, write_model

WEIGHTS = gpt2_weights()
PROMPT = [3, 14, 15, 9, 26]


def reference_logits(ids):
    """GPT-2 in float64, with no cache."""
    w = {key.removeprefix("transformer."): value.astype("float64") for key, value in WEIGHTS.items()}

    def linear(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * w[f"{name}.weight"] + w[f"{name}.bias"]

    def head(query, key, value):
        weights = np.tril(np.exp(query @ key.T / np.sqrt(8)))
        return weights / weights.sum(1, keepdims=True) @ value

    x = w["wte.weight"][ids] + w["wpe.weight"][: len(ids)]
    for block in "h.0", "h.1":
        parts = np.hsplit(linear(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn"), 6)
        x = x + linear(np.hstack([head(*parts[0::2]), head(*parts[1::2])]), f"{block}.attn.c_proj")
        h = linear(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        h = h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
        x = x + linear(h, f"{block}.mlp.c_proj")
    return norm(x, "ln_f") @ w["wte.weight"].T


@pytest.fixture
def folder(tmp_path):
    return write_model(tmp_path, GPT2, WEIGHTS)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 0.02), ("bfloat16", 0.15)])
def test_logits_through_the_cache_are_those_of_the_whole_text(dtype, tolerance):
    model, cache = gpt2.build(GPT2, {key: paddle.to_tensor(each) for key, each in WEIGHTS.items()}), {}
    if dtype != "float32":
        model = paddle.amp.decorate(model, level="O2", dtype=dtype)
    with gpt2.auto_cast(dtype):
        pieces = [model(paddle.to_tensor([ids]), cache) for ids in (PROMPT[:2], PROMPT[2:3], PROMPT[3:])]
    logits = paddle.concat(pieces, axis=1)[0].detach()
    assert logits.dtype == getattr(paddle, dtype)
    np.testing.assert_allclose(logits.astype("float32").numpy(), reference_logits(PROMPT), atol=tolerance)


def test_each_dtype_continues_the_prompt(folder, capsys):
    prompt, ids = " ".join(WORDS[each] for each in PROMPT), list(PROMPT)
    gpt2.main(["--model", folder, "--prompt", prompt, "--tokens", "12"])
    texts = dict(re.findall(r"^(\w+): [\d.]+ tokens/s\n(.*)$", capsys.readouterr().out, re.MULTILINE))
    for _ in range(12):
        ids.append(reference_logits(ids)[-1].argmax())
    assert len(set(ids[5:])) > 3
    assert list(texts) == gpt2.DTYPES and texts["float32"].split() == [WORDS[each] for each in ids]
    assert all(text.startswith(prompt) and len(text.split()) == 17 for text in texts.values())


def test_an_empty_prompt_on_a_device_without_bfloat16(folder, capsys):
    with paddle.device.simulate("ascend910a"):
        gpt2.main(["--model", folder, "--prompt", "", "--tokens", "3"])
    output = capsys.readouterr().out
    assert output.count("tokens/s\nw0 ") == 2 and "no bfloat16" in output


@pytest.mark.parametrize("tokens", ["1", "32"])
def test_a_bad_number_of_tokens_is_named(folder, tokens, capsys):
    with pytest.raises(SystemExit):
        gpt2.main(["--model", folder, "--prompt", "w1", "--tokens", tokens])
    assert "--tokens must" in capsys.readouterr().err


@pytest.mark.parametrize("content", [None, b"<html>"])
@pytest.mark.parametrize("file", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_missing_or_damaged_file_is_named(folder, tmp_path, file, content):
    (tmp_path / file).unlink() if content is None else (tmp_path / file).write_bytes(content)
    with pytest.raises(SystemExit, match=f"cannot read .*{file}"):
        gpt2.main(["--model", folder])


@pytest.mark.parametrize(
    ("change", "message"),
    [({"model_type": "t5"}, "type t5, not gpt2"), ({"n_layer": 3}, "no h.2."), ({"n_embd": 8}, r"\[50, 8\]")],
)
def test_another_model_is_refused(tmp_path, change, message):
    with pytest.raises(SystemExit, match=message):
        gpt2.main(["--model", write_model(tmp_path, GPT2 | change, WEIGHTS), "--tokens", "2"])


def test_a_missing_folder_is_explained(tmp_path):
    with pytest.raises(SystemExit, match="neither a folder nor"):
        gpt2.main(["--model", str(tmp_path / "absent")])


def test_offline_it_says_what_to_do(tmp_path):
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, gpt2.__file__], env=env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "could not get config.json of distilbert/distilgpt2" in done.stderr and "--model" in done.stderr
