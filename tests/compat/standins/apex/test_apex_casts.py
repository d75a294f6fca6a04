"""The casts of APEX's O1."""

import types
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from apex import amp
from torch import float16, float32, nn

from minitensor.device import simulate


@pytest.fixture(autouse=True)
def _on_an_npu():
    with simulate("ascend910b"), torch.device("npu"):
        yield
    amp._amp_state._reset()


def initialize(level="O1", **options):
    amp.initialize(nn.Identity(), opt_level=level, **{"verbosity": 0, **options})


def product():
    return (torch.ones(2, 2) @ torch.ones(2, 2)).dtype


def evaluate(text):
    return eval(text, {"torch": torch, "F": F, "f": torch.ones(2, 2), "h": torch.ones(2, 2, dtype=float16)})


HALF = """f @ f; f.cpu().double().npu().mm(f); F.linear(f, f); F.conv1d(f[None], f[..., None])
F.prelu(f, f[0]); h.mean()
h.log1p(); h.softmax(0); torch.softmax(h, 0); h + 1; h.clone().add_(f); F.relu(h); torch.cat([h, h])"""
FLOAT = """h.exp(); h ** 2; h.sum(); h.std(); h.cpu(); F.softmax(h, 0); F.gelu(h); F.layer_norm(h, [2])
F.cross_entropy(h, h); F.interpolate(h[None], 4); h * f[0, 0]; h - f[0, 0]; h[0].dot(f[0])
f[None].bmm(f[None]); f.cpu() @ f.cpu(); F.binary_cross_entropy(f, f); f.exp_()"""


@pytest.mark.parametrize(("texts", "dtype"), [(HALF, float16), (FLOAT, float32)], ids=["half", "float"])
def test_the_lists(texts, dtype):
    initialize()
    found = {text: evaluate(text).dtype for text in texts.replace("\n", ";").split(";")}
    assert found == dict.fromkeys(found, dtype)


@pytest.mark.parametrize("text", ["h.exp_()", "F.binary_cross_entropy(h, f)", "h + f.cpu().double().npu()"])
def test_what_is_refused(text):
    initialize()
    with pytest.raises(NotImplementedError):
        evaluate(text)


def test_a_gpu_also_casts_batched_products():
    with simulate("gpu"), torch.device("cuda"):
        initialize()
        assert evaluate("f[None].bmm(f[None])").dtype is float16


def test_the_casts_hold_everywhere_until_replaced():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(product).result() is float32
        with torch.no_grad():
            initialize()
        assert pool.submit(product).result() is product() is float16
        with torch.autocast("npu", enabled=False):
            assert product() is float16
        initialize("O0")
        assert pool.submit(product).result() is product() is float32


def test_disable_casts_nests_and_survives_an_error():
    initialize()
    with pytest.raises(KeyError), amp.disable_casts():
        with amp.disable_casts():
            pass
        assert product() is float32
        raise KeyError
    assert product() is float16


def test_a_custom_backward_is_cast_but_a_step_is_not():
    seen = []

    class Noting(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x + 0)
        backward = staticmethod(lambda ctx, grad: seen.append(product()) or grad)

    class Optimizer(torch.optim.SGD):
        def step(self):
            seen.append(product())

    model = nn.Linear(1, 1)
    _, optimizer = amp.initialize(model, Optimizer(model.parameters(), 1), verbosity=0)
    Noting.apply(model.bias).backward()
    optimizer.step()
    assert seen == [float16, float32]


def test_decorators_act_only_under_o1():
    def dtypes(x, rest):
        return [each.dtype for each in (x, *rest)]

    def outcomes():
        arguments = torch.ones(1), [torch.ones(1).half(), torch.ones(1).long()]
        return [
            each(dtypes)(*arguments) for each in (amp.half_function, amp.float_function, amp.promote_function)
        ]

    initialize("O2")
    assert outcomes() == [[float32, float16, torch.int64]] * 3
    initialize()
    assert outcomes() == [[dtype, dtype, torch.int64] for dtype in (float16, float32, float32)]


def test_registration_waits_for_initialize_and_can_be_undone():
    module, sigmoid = types.SimpleNamespace(identity=lambda x: x), torch.sigmoid
    with pytest.raises(ValueError, match="No function named"):
        amp.register_half_function(module, "other")
    amp.register_float_function(torch, "sigmoid")
    handle = amp.init(allow_banned=True)
    amp.register_half_function(module, "identity")
    assert evaluate("torch.sigmoid(h)").dtype is evaluate("F.binary_cross_entropy(h, h)").dtype is float32
    assert module.identity(torch.ones(1)).dtype is float32
    handle._deactivate()
    assert torch.sigmoid is sigmoid and product() is float32
    initialize()
    assert module.identity(torch.ones(1)).dtype is float16


@pytest.mark.parametrize(("preferred", "expected"), [(None, 1), (True, 1 + 2**-12)])
def test_registering_a_listed_function(preferred, expected):
    layer = nn.Linear(1, 1, bias=False)
    nn.init.ones_(layer.weight)
    amp.register_float_function(F, "linear")
    initialize(user_cast_preferred=preferred)
    result = layer(torch.tensor([[1 + 2**-12]]))
    assert (result.dtype, result.item()) == (float32, expected)


def test_verbosity_2_logs_casts(capsys):
    initialize(verbosity=2)
    evaluate("(h @ f).exp()")
    assert capsys.readouterr().out.splitlines()[-2:] == ["Float->Half (matmul)", "Half->Float (exp)"]
