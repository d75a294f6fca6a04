"""State is never dropped, and no write to it is lost: a load is refused whole, or says what is missing."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

import minitensor as paddle
from minitensor import optimizer as optim
from minitensor.testing._assertions import fingerprints

pytestmark = pytest.mark.filterwarnings("error")

PADDLES = "SGD", "Momentum", "Adam", "RMSProp", "Adagrad", "Adadelta"  # each with state unlike the others'
FUSED = "SGD", "Adam", "BertAdam", "RMSprop", "Adadelta"


def build(kind, steps=1, rate=0.125, dtype="float32", **options):
    with paddle.utils.unique_name.guard():
        params = [paddle.nn.Parameter(paddle.ones([2], dtype)) for _ in range(2)]
    make = getattr(optim, kind)
    optimizer = make(params, rate, **options) if "Fused" in kind else make(rate, parameters=params, **options)
    for _ in range(steps):
        step(optimizer, params)
    return optimizer, params


def step(optimizer, params, grad=1.0):
    for param in params:
        param.grad = paddle.full([2], grad)
    optimizer.step()


def assert_refused(optimizer, state, error=(AssertionError, ValueError)):
    before = fingerprints(optimizer, "")
    with pytest.raises(error):
        optimizer.set_state_dict(state)
    assert fingerprints(optimizer, "") == before


@given(st.sampled_from(PADDLES[1:]), st.data())
def test_a_stepped_optimizer_refuses_any_part_of_its_state(kind, data):
    optimizer, state = build(kind)[0], build(kind, steps=2)[0].state_dict()
    kept = data.draw(st.sets(st.sampled_from(list(state)), max_size=len(state) - 1))
    assert_refused(optimizer, {key: state[key] for key in kept})


@pytest.mark.parametrize("steps", [0, 1])
@pytest.mark.parametrize("kinds", [PADDLES, [f"NpuFused{kind}" for kind in FUSED]], ids=["paddle", "fused"])
def test_another_kinds_state_is_refused(kinds, steps):
    for saver in kinds:
        for loader in set(kinds) - {saver}:
            optimizer, state = build(loader, steps)[0], build(saver)[0].state_dict()
            if state or steps:
                assert_refused(optimizer, state)
            else:  # SGD's is empty, as is that of any optimizer before its first step
                with pytest.warns(UserWarning, match="no state for _eager_param_base_0, _eager_param_base_1"):
                    optimizer.set_state_dict(state)


@pytest.mark.parametrize(("kind", "other"), [("Adam", "NpuFusedAdam"), ("NpuFusedAdam", "Adam")])
def test_the_other_layout_is_refused(kind, other):
    assert_refused(build(kind)[0], build(other)[0].state_dict(), (AssertionError, KeyError))


def test_a_fresh_optimizer_names_the_parameter_that_has_no_state():
    state = {key: value for key, value in build("Adam")[0].state_dict().items() if "base_0" in key}
    with pytest.warns(UserWarning, match="no state for _eager_param_base_1,"):
        build("Adam", steps=0)[0].set_state_dict(state)


@pytest.mark.parametrize(("steps", "words"), [(0, "start afresh"), (1, "is dropped")])
def test_a_fused_optimizer_names_the_position_that_has_no_state(steps, words):
    optimizer, state = build("NpuFusedAdam", steps)[0], build("NpuFusedAdam")[0].state_dict()
    del state["state"][1]
    with pytest.warns(UserWarning, match=f"positions 1, so .*{words}"):
        optimizer.load_state_dict(state)
    assert list(optimizer.state_dict()["state"]) == [0]


@pytest.mark.parametrize("key", ["step", "exp_avg", "exp_avg_sq"])
def test_a_fused_optimizer_refuses_a_parameters_partial_state(key):
    state = build("NpuFusedAdam", steps=2)[0].state_dict()
    del state["state"][1][key]
    assert_refused(build("NpuFusedAdam")[0], state)


def test_a_missing_option_is_kept_and_named():
    optimizer, state = build("NpuFusedAdam", eps=0.5)[0], build("NpuFusedAdam")[0].state_dict()
    del state["param_groups"][0]["eps"]
    with pytest.warns(paddle.UpstreamWarning, match="no eps"):
        optimizer.load_state_dict(state)
    assert optimizer.param_groups[0]["eps"] == 0.5


@pytest.mark.parametrize("kind", ["Adam", "NpuFusedAdam"])
def test_a_schedule_on_one_side_only_is_named(kind):
    plain, scheduled = build(kind)[0], build(kind, rate=optim.lr.LambdaDecay(0.5, lambda t: 1.0))[0]
    for loader, saver in (plain, scheduled), (scheduled, plain):
        with pytest.warns(UserWarning, match="LR_Scheduler"):
            loader.set_state_dict(saver.state_dict())


@pytest.mark.parametrize("kind", ["Adam", "NpuFusedAdam"])
def test_a_bad_inner_schedule_leaves_the_moments_alone(kind):
    optimizer, other = (
        build(kind, steps, optim.lr.LinearWarmup(optim.lr.StepDecay(0.5, 1), 2, 0.1, 0.5))[0]
        for steps in (1, 2)
    )
    state = other.state_dict()
    state["LR_Scheduler"]["LinearWarmup_LR"] = {}
    assert_refused(optimizer, state, RuntimeError)


def test_a_disabled_scaler_says_that_it_loads_nothing():
    with pytest.warns(UserWarning, match="disabled"):
        paddle.amp.GradScaler(enable=False).load_state_dict(paddle.amp.GradScaler().state_dict())


def test_masters_loaded_before_decorate_are_saved_again():
    saver, _ = build("Adam", dtype="float16", multi_precision=True)
    loader, _ = build("Adam", steps=0)
    loader.set_state_dict(saver.state_dict())
    assert fingerprints(loader, "") == fingerprints(saver, "")


def test_a_copy_keeps_its_state_and_follows_a_write_from_before():
    optimizer, params = build("Momentum", dtype="float16", multi_precision=True, momentum=0.5)
    params[0].set_value(paddle.full([2], 4.0))
    twin, copies = copy.deepcopy((optimizer, params))
    step(twin, copies)
    assert [each.tolist()[0] for each in copies] == [4 - 1.5 / 8, 1 - 2.5 / 8]


def test_masters_can_be_given_and_taken_but_not_of_the_wrong_kind():
    optimizer, params = build("SGD", steps=0, dtype="float16", multi_precision=True)
    optimizer._master_weights = {params[0].name: paddle.full([2], 4.0)}
    for wrong in paddle.ones([3]), paddle.ones([2], "float16"), 1.0:
        with pytest.raises(ValueError, match=r"float32\[2\]"):
            optimizer._master_weights[params[1].name] = wrong
    step(optimizer, params)
    assert [each.tolist()[0] for each in params] == [4 - 1 / 8, 1 - 1 / 8]
    assert type(copy.deepcopy(optimizer._master_weights)) is dict
    optimizer._master_weights.clear()
    assert optimizer.state_dict() == {}


def test_a_write_that_cannot_be_honoured_is_refused():
    optimizer, params = build("Adam")
    with pytest.raises(TypeError):
        optimizer._accumulators["moment1"] = {}
    with pytest.raises(AttributeError):
        optimizer._accumulators = {}
    with pytest.raises(KeyError):
        optimizer._master_weights["no such parameter"] = paddle.ones([2])
    with pytest.raises(TypeError, match="as a group too"):
        optimizer._add_param_group({"params": params})


@pytest.mark.parametrize("options", [{"lr": -1}, {"eps": -1}, {"betas": (1.0, 0.5)}])
def test_adamp_checks_its_options(options):
    with pytest.raises(ValueError, match="Invalid"):
        optim.NpuFusedAdamP([paddle.nn.Parameter(paddle.ones([1]))], **options)
