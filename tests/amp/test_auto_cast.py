"""`auto_cast` as a block and a decorator. The dtype of each op is in test_golden_dtypes.py."""

import pickle
import threading

import pytest

import minitensor as paddle
from minitensor.amp import auto_cast


def product_dtype():
    x = paddle.ones([2, 2])
    return (x @ x).dtype


def test_nesting_replaces_every_setting_and_restores_it():
    with auto_cast(custom_black_list=["matmul_v2"]):
        assert product_dtype() is paddle.float32
        with auto_cast(dtype=paddle.bfloat16, level="o2"):
            assert (product_dtype(), paddle.get_autocast_dtype()) == (paddle.bfloat16, "bfloat16")
            with auto_cast(enable=False, dtype="float32"):
                assert (product_dtype(), paddle.is_autocast_enabled()) == (paddle.float32, False)
            assert product_dtype() is paddle.bfloat16
        assert (product_dtype(), paddle.is_autocast_enabled()) == (paddle.float32, True)
    assert not paddle.is_autocast_enabled()


def test_an_exception_ends_the_block():
    with pytest.raises(KeyError), auto_cast():
        raise KeyError
    assert product_dtype() is paddle.float32


def test_as_a_decorator():
    decorated = auto_cast(dtype="BFloat16")(product_dtype)
    assert [decorated(), product_dtype(), decorated()] == [paddle.bfloat16, paddle.float32, paddle.bfloat16]


def test_each_thread_has_its_own():
    seen = []
    with auto_cast():
        thread = threading.Thread(target=lambda: seen.append(product_dtype()))
        thread.start()
        thread.join()
    assert seen == [paddle.float32]


def test_gradients_pass_through_the_half_and_keep_their_tensors_dtype():
    weight = paddle.nn.Parameter(paddle.ones([1, 1]))
    with auto_cast(level="O2", use_promote=False):
        hidden = paddle.full([1, 1], 1.0001) @ weight
        hidden.retain_grads()
        hidden.backward()
    assert (hidden.grad.dtype, weight.grad.dtype) == (paddle.float16, paddle.float32)
    assert weight.grad.item() == 1.0


def test_on_the_cpu_it_warns_and_stays_off():
    with paddle.device.simulate("cpu"), pytest.warns(UserWarning, match="AMP is off"), auto_cast():
        assert product_dtype() is paddle.float32


@pytest.mark.parametrize(
    ("names", "hint"),
    [
        (["matmul"], "matmul_v2"),
        ({"sofmax"}, "'softmax'"),
        (("add",), "elementwise_add"),
        ("matmul_v2", "bare string"),
    ],
)
def test_a_list_entry_that_does_nothing_warns(names, hint):
    with pytest.warns(UserWarning, match=hint), auto_cast(custom_black_list=names):
        assert product_dtype() is paddle.float16


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"level": "O3"}, "'O0', 'OD', 'O1', 'O2'"),
        ({"dtype": "float32"}, "'float16', 'bfloat16'"),
        ({"custom_white_list": ["exp"], "custom_black_list": ["exp"], "enable": False}, "overlap"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises(ValueError, match=words):
        auto_cast(**options)


def test_the_default_lists():
    white, black = paddle.amp.white_list(), paddle.amp.black_list()
    assert "fused_attention" in white["float16"]["O1"] - white["bfloat16"]["O1"]
    assert "softmax" in black["float16"]["O1"] - black["float16"]["O2"]
    assert black["bfloat16"]["OD"] == set()


def test_a_block_that_has_been_used_still_pickles():
    x = paddle.ones([2, 2])
    with paddle.amp.auto_cast() as block:
        x @ x
    with pickle.loads(pickle.dumps(block)):
        assert (x @ x).dtype == paddle.float16
