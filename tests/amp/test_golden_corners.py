"""Corners of optimizers, scalers, hooks and the checker, against recordings of real Paddle."""

import warnings

import pytest

import minitensor as paddle
from oracle import read_rows
from oracle.corners import CORNERS, outcome

RECORDED = {row["corner"]: row["outcome"] for row in read_rows("paddle_corners.json")}

# Paddle's result is a surprise, so ours comes with a warning that has these words.
SAME_WITH_A_WARNING = {
    "group_edit_of_decay": "['weight_decay'] has no effect",
    "group_edit_of_rate": "['learning_rate'] has no effect",
    "attribute_write_with_groups": "_weight_decay has no effect",
    "clip_write_with_groups": "_grad_clip has no effect",
    "tensors_as_betas": "starts at 0.9",
    "main_grad_in_adam": "main_grad is not read",
    "loading_nothing_before_a_step": "no state for linear_0.w_0",
    "loading_more_than_is_needed": "no use for the checkpoint's linear_1.w_0",
    "loading_without_the_masters": "no master weight for linear_0.w_0",
    "interval_lowered_below_the_count": "incr_every_n_steps=2",
}

# Ours, with an UpstreamWarning. The rate is 1/8, and weights and gradients are 1.
DIFFERENT_WITH_A_WARNING = {
    "int_decay_in_a_group": [1 - 2 / 8],
    "int_decay_in_a_momentum_group": [0.6375],  # 1 - (1 + 1.9) / 8
    "iterator_in_the_first_group": [7 / 8],
    "own_regularizer_with_master_grad": [9 / 8],  # the decay turns the gradient round
    "function_as_grad_clip": [7 / 8],
    "parameter_listed_twice": [7 / 8],
    "minimize_with_groups": 7 / 8,
    "rate_written_after_a_step": [7 / 8 - 0.5],
    "loading_into_a_second_optimizer": [1 - 2 / 8],
    "optimizer_that_is_only_a_step": [1],
    "plain_step_after_a_skipped_one": [7 / 8],
    "fixed_scale_with_two_optimizers": [7 / 8, 7 / 8],
    "update_without_a_step": 4,
    "scaler_minimize_with_groups": 7 / 8,
    "decorated_after_a_step": [1 - 2 / 8],
    "hook_changes_the_dtype": "paddle.float32",
    "hook_changes_the_place": "Place(npu:0)",
    "checker_lists_a_function": True,
    "checker_skips_a_function": False,
    "checker_skips_a_forward_op": False,
}
DIFFERENT = {
    "rescale_grad_with_l1": [1 - 0.25 * (1 + 1) / 8],  # the recording's CPU kernel ignores rescale_grad
    "subclass_overrides_the_decay": "raises NotImplementedError",
}


def test_every_corner_is_recorded():
    assert list(RECORDED) == list(CORNERS)


@pytest.mark.parametrize("name", RECORDED)
def test_corner(name):
    with paddle.device.simulate("npu"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ours = outcome(paddle, name)
        paddle.set_flags({"FLAGS_check_nan_inf": False, "FLAGS_check_nan_inf_level": 0})
    assert ours == (DIFFERENT | DIFFERENT_WITH_A_WARNING).get(name, RECORDED[name])
    assert (ours != RECORDED[name]) == (name in DIFFERENT | DIFFERENT_WITH_A_WARNING)
    if name in SAME_WITH_A_WARNING:
        assert caught and all(SAME_WITH_A_WARNING[name] in str(each.message) for each in caught)
    else:
        expected = {paddle.UpstreamWarning} if name in DIFFERENT_WITH_A_WARNING else set()
        assert {each.category for each in caught} == expected
