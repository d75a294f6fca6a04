import re

import numpy as np
import pytest

import minitensor as paddle
import resnet


def run(checkpoint, *options):
    with paddle.utils.unique_name.guard():  # as in a new process: an optimizer's state goes by these names
        resnet.main(["--checkpoint", str(checkpoint), *options])


def contents(checkpoint):
    def plain(value):
        if isinstance(value, dict):
            return {key: plain(each) for key, each in value.items()}
        return np.asarray(value).tobytes() if isinstance(value, paddle.Tensor | np.ndarray) else value

    return plain(paddle.load(checkpoint))


@pytest.mark.parametrize("mode", ["--level=O2", "--level=O1 --dtype=bfloat16"])
def test_a_run_stopped_within_an_epoch_resumes_bit_for_bit(tmp_path, monkeypatch, capsys, mode):
    options = ["--epochs=2", *mode.split()]
    run(tmp_path / "unbroken", *options)
    unbroken = capsys.readouterr().out
    assert float(re.findall(r"accuracy ([\d.]+)%", unbroken)[-1]) > 85

    def interrupting(self, index, read=resnet.Digits.__getitem__):
        if index == 1000 and (tmp_path / "broken").exists():
            raise KeyboardInterrupt
        return read(self, index)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(resnet.Digits, "__getitem__", interrupting)
        run(tmp_path / "broken", *options)
    run(tmp_path / "broken", *options, "--resume", "--seed=7")
    assert capsys.readouterr().out.replace("Resuming after epoch 1.\n", "") == unbroken
    assert contents(tmp_path / "broken") == contents(tmp_path / "unbroken")


def test_a_checkpoint_that_cannot_be_resumed_is_named_and_left_alone(tmp_path):
    paddle.save({"weights": 1}, tmp_path / "foreign")
    resnet.Trainer("O1", "float16").save(tmp_path / "other")
    (tmp_path / "cut").write_bytes((tmp_path / "other").read_bytes()[:100])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    reasons = {"absent": "", "cut": "cut short", "foreign": "not written by", "other": "needs --level O1"}
    for name, reason in reasons.items():
        with pytest.raises(SystemExit, match=f"cannot resume.*{name}.*{reason}"):
            run(tmp_path / name, "--resume")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
