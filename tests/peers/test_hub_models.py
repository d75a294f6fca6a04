"""The examples with real weights from the model hub, against `transformers`."""

import re

import numpy as np
import pytest

import gpt2
import minitensor as paddle
import pretrained
import t5_overflow

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


def load(name, model_type):
    try:
        return pretrained.load(name, model_type)
    except pretrained.Unreachable as error:
        pytest.skip(str(error))


def reference(kind, name):
    """Built from the files that the example has fetched already."""
    return kind.from_pretrained(name, dtype=torch.float32, local_files_only=True).eval().requires_grad_(False)


def distance(found, exact):
    return np.linalg.norm(np.asarray(found, "float64") - exact.numpy()) / np.linalg.norm(exact.numpy())


class TestGPT2:
    @pytest.fixture(scope="class")
    @classmethod
    def files(cls):
        return load(gpt2.MODEL, "gpt2")

    def test_float32_gives_the_same_greedy_tokens(self, files):
        ours = gpt2.build(files.config, files.weights)
        theirs = reference(transformers.GPT2LMHeadModel, gpt2.MODEL)
        for text in gpt2.PROMPT, "In 1969, two astronauts":
            prompt = files.tokenizer.encode(text).ids
            expected = theirs.generate(torch.tensor([prompt]), max_new_tokens=20, do_sample=False)
            assert [*prompt, *gpt2.generate(ours, prompt, 20, "float32")] == expected[0].tolist()
        assert distance(ours(paddle.to_tensor(expected.numpy())).detach(), theirs(expected).logits) < 1e-5

    def test_fine_tuning_at_o2_lowers_the_loss(self, files):
        paddle.seed(0)
        model = gpt2.build(files.config, files.weights)
        optimizer = paddle.optimizer.AdamW(1e-4, parameters=model.parameters())
        model, optimizer = paddle.amp.decorate(model, optimizer, level="O2")
        scaler = paddle.amp.GradScaler(init_loss_scaling=128)
        ids = paddle.to_tensor(
            [files.tokenizer.encode("A loss scale keeps small gradients from vanishing.").ids]
        )

        def loss():
            with gpt2.auto_cast("float16"):
                return paddle.nn.functional.cross_entropy(model(ids[:, :-1]).astype("float32"), ids[:, 1:])

        before = loss().item()
        model.train()
        scaler.scale(loss()).backward()
        scaler.step(optimizer)
        scaler.update()
        model.eval()
        assert model.wte.weight.dtype == paddle.float16 and loss().item() < before - 1


class TestT5:
    @pytest.fixture(scope="class")
    @classmethod
    def files(cls):
        return load(t5_overflow.MODEL, "t5")

    @pytest.fixture(scope="class")
    @classmethod
    def theirs(cls, files):
        return reference(transformers.T5EncoderModel, t5_overflow.MODEL).encoder

    def test_float32_agrees_on_a_text_that_reaches_every_position_bucket(self, files, theirs):
        ids = [files.tokenizer.encode(" ".join([t5_overflow.TEXT] * 13)).ids]
        with paddle.no_grad():
            output = t5_overflow.build(files.config, files.weights)(paddle.to_tensor(ids))
        assert len(ids[0]) > 128 and distance(output, theirs(torch.tensor(ids)).last_hidden_state) < 1e-4

    def test_the_doctor_names_the_first_overflow_and_its_code_cures_it(self, files, theirs, capsys):
        ids, peaks = [files.tokenizer.encode(t5_overflow.TEXT).ids], {}
        for name, module in theirs.named_modules():
            if not list(module.children()):
                module.register_forward_hook(
                    lambda _, __, out, name=name: peaks.update({name: out.abs().max()})
                )
        exact = theirs(torch.tensor(ids)).last_hidden_state
        too_large = [name for name, peak in peaks.items() if peak > 65504 and not name.endswith("dropout")]

        model = paddle.amp.decorate(t5_overflow.build(files.config, files.weights), level="O2")

        def step():
            with paddle.no_grad(), paddle.amp.auto_cast(level="O2"):
                return model(paddle.to_tensor(ids))

        with paddle.amp.diagnose() as report:
            assert not paddle.isfinite(step()).all()
        (finding,) = report.findings
        assert (finding.kind, finding.layer) == ("forward_overflow", too_large[0])
        value = float(re.search(r"true value is -?(\d+)", finding.message)[1])
        assert value == pytest.approx(peaks[finding.layer].item(), rel=0.01)

        capsys.readouterr()
        assert paddle.amp.prescribe(step).layers == too_large
        exec(capsys.readouterr().out, {"paddle": paddle, "model": model})
        assert distance(step(), exact) < 0.005
