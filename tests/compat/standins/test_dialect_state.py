"""A partial or foreign state, given to torch's optimizers and schedules, or to APEX."""

import pytest
import torch
from apex import amp
from torch.optim import lr_scheduler

pytestmark = pytest.mark.filterwarnings("error")

KINDS = "SGD", "Adam", "RMSprop", "Adagrad", "Adadelta"


def stepped(kind, steps=1):
    param = torch.nn.Parameter(torch.ones(2))
    optimizer, param.grad = getattr(torch.optim, kind)([param], lr=0.5), torch.ones(2)
    for _ in range(steps):
        optimizer.step()
    return optimizer


@pytest.mark.parametrize("loader", KINDS)
def test_another_kinds_state_is_refused(loader):
    optimizer = stepped(loader)
    before = repr(optimizer.state_dict())
    for saver in set(KINDS) - {loader}:
        with pytest.raises(ValueError, match="another kind"):
            optimizer.load_state_dict(stepped(saver).state_dict())
    assert repr(optimizer.state_dict()) == before


def test_an_empty_state_resets_as_in_torch_and_says_so():
    empty, optimizer = stepped("Adam", steps=0).state_dict(), stepped("Adam")
    with pytest.warns(UserWarning, match="positions 0, so what they had is dropped"):
        optimizer.load_state_dict(empty)
    assert not optimizer.state
    optimizer.load_state_dict(empty)  # now there is nothing to lose


def test_a_schedule_names_what_its_state_lacks():
    optimizer = stepped("SGD")
    with pytest.warns(UserWarning, match="no step_size, so StepLR"):
        lr_scheduler.StepLR(optimizer, 2).load_state_dict(
            lr_scheduler.ExponentialLR(optimizer, 0.5).state_dict()
        )


def test_a_chain_that_fails_to_load_is_unchanged():
    optimizer = stepped("SGD")
    parts = [lr_scheduler.StepLR(optimizer, 2), lr_scheduler.LambdaLR(optimizer, lambda t: 1.0)]
    chain = lr_scheduler.ChainedScheduler(parts)
    state = chain.state_dict()
    state["_schedulers"][0]["last_epoch"] = 7
    del state["_schedulers"][1]["lr_lambdas"]
    with pytest.raises(KeyError):
        chain.load_state_dict(state)
    assert parts[0].last_epoch == 0


def test_apex_names_the_scaler_that_has_no_state():
    amp.initialize(torch.nn.Linear(1, 1).cuda(), opt_level="O1", num_losses=2, verbosity=0)
    with pytest.warns(UserWarning, match="no state for loss_scaler1"):
        amp.load_state_dict({"loss_scaler0": {"loss_scale": 4.0, "unskipped": 0}})
    assert [each["loss_scale"] for each in amp.state_dict().values()] == [4.0, 65536.0]
