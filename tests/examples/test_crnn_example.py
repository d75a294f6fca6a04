import re

import pytest

import crnn
import minitensor as paddle


@pytest.mark.parametrize("mode", ["--level=O2", "--level=O1 --device=ascend910a"])
def test_it_learns_to_read_strings_that_it_has_not_seen(capsys, mode):
    crnn.main(["--steps=100", *mode.split()])
    assert float(re.findall(r"([\d.]+)% of the test strings", capsys.readouterr().out)[-1]) > 50


def test_decoding_merges_repeats_unless_a_blank_parts_them():
    path = paddle.to_tensor([[7], [7], [crnn.BLANK], [7], [0], [3]])
    assert crnn.decode(paddle.nn.functional.one_hot(path, 11), paddle.to_tensor([5])) == [[7, 7, 0]]
