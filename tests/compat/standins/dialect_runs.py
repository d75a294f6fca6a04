"""One small training run, in each of torch's ways to train in mixed precision."""

import functools

import pytest
import torch
import torch_npu
from apex import amp
from apex import optimizers as apex_optimizers
from torch import nn

from minitensor import testing
from minitensor.amp import diagnose

SETUPS = [  # the way, the profile, and whether the optimizer is fused
    ("torch", "gpu", False),
    ("torch_npu", "ascend910b", False),
    ("torch_npu", "ascend910b", True),
    ("torch_npu", "ascend910a", True),
    ("O1", "gpu", False),
    ("O1", "ascend910b", True),
    ("O1", "ascend910a", False),
    ("O2", "gpu", False),
    ("O2", "ascend910b", True),
    ("O2", "ascend910a", True),
]


def under(keep=lambda way, profile, fused: True):
    chosen = [each for each in SETUPS if keep(*each)]
    return pytest.mark.parametrize("make", chosen, indirect=True, ids=lambda each: "-".join(map(str, each)))


@pytest.fixture
def make(request):
    way, profile, fused = request.param
    device = "cuda" if profile == "gpu" else "npu"
    with testing.isolated(profile), torch.device(device):
        yield functools.partial(Run, way=way, device=device, fused=fused, saturates=profile == "ascend910a")


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Run:
    """A model that puts `middle` between two layers which keep a constant input as it is."""

    def __init__(
        self, middle=torch.clone, *, way, device, fused, saturates, scale=128.0, rate=0.0, **options
    ):
        self.apex, self.device, self.saturates = way.startswith("O"), device, saturates
        first, last = (nn.Linear(4, 4, bias=False) for _ in range(2))
        for layer in first, last:
            nn.init.constant_(layer.weight, 0.25)
        self.model = nn.Sequential(first, middle if isinstance(middle, nn.Module) else Apply(middle), last)
        kind = (apex_optimizers if self.apex else torch_npu.optim).NpuFusedSGD if fused else torch.optim.SGD
        groups = [self.model[:1], self.model[1:]] if options.pop("two", False) else [self.model]
        kind = options.pop("kind", kind)
        self.optimizers = [kind(each.parameters(), rate, momentum=0.5) for each in groups]
        self.optimizer = self.optimizers[0]
        if self.apex:
            settings = {"opt_level": way, "verbosity": 0, "dynamic_init_scale": scale}
            amp.initialize(self.model, self.optimizers, **settings | options)
        elif way == "torch":
            self.scaler = torch.amp.GradScaler("cuda", scale)
        else:
            self.scaler = torch_npu.npu.amp.GradScaler(scale)

    def backward(self, value=1.0, weight=1.0, inside=None):
        with torch.autocast(self.device, enabled=not self.apex):
            loss = self.model(torch.full((2, 4), value)).float().mean() * weight
        if self.apex:
            with amp.scale_loss(loss, self.optimizers) as scaled:
                scaled.backward()
                inside and inside()
        else:
            self.scaler.scale(loss).backward()
            inside and inside()
        return loss

    def step(self, value=1.0, *, parts=1, clip=None, clear=True, **options):
        for _ in range(parts):
            loss = self.backward(value, **options)
        for optimizer in self.optimizers:
            if clip and not self.apex:
                self.scaler.unscale_(optimizer)
            clip and clip(optimizer)
            optimizer.step() if self.apex else self.scaler.step(optimizer)
            clear and optimizer.zero_grad()
        self.apex or self.scaler.update()
        return loss

    def scale(self):
        return amp.state_dict()["loss_scaler0"]["loss_scale"] if self.apex else self.scaler.get_scale()

    def bits(self):
        return [each.tolist() for each in (*self.model.parameters(), *amp.master_params(self.optimizer))]

    def diagnosed(self, values=(1.0, 1.0, 1.0), **options):
        with diagnose() as report:
            for value in values:
                self.step(value, **options)
        return report
