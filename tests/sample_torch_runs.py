"""The torch programs behind the files that each release leaves in tests/samples/<version>.

Later releases resume those files with this code, so add a run rather than change one.
"""

import contextlib
import json

import torch
import torch_npu
from apex import amp
from torch import nn

from minitensor.device import deterministic
from minitensor.testing import isolated

RUNS = {  # the profile, the optimizer, and the scaler if it is not APEX's
    "torch_adamw": ("gpu", torch.optim.AdamW, torch.amp.GradScaler),
    "npu_fused_adam": ("ascend910b", torch_npu.optim.NpuFusedAdam, torch_npu.npu.amp.GradScaler),
    "apex_o2": ("ascend910a", torch.optim.RMSprop, None),
}


@contextlib.contextmanager
def fresh_start(name, seed):
    with isolated(RUNS[name][0], seed=seed), deterministic():
        yield


class Run:
    """Mixed precision with a schedule. The data and the dropout come from the random stream."""

    def __init__(self, name):
        profile, optimizer, scaler = RUNS[name]
        self.device = "cuda" if profile == "gpu" else "npu"
        self.model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Dropout(0.25), nn.Linear(4, 2, bias=False))
        self.optimizer = optimizer(self.model.to(self.device).parameters(), lr=0.05)
        self.scaler = scaler and scaler(init_scale=64.0, growth_interval=2)
        if not scaler:
            amp.initialize(self.model, self.optimizer, opt_level="O2", verbosity=0)
        self.schedule = torch.optim.lr_scheduler.StepLR(self.optimizer, step_size=2, gamma=0.5)
        self.parts = {"model": self.model, "optimizer": self.optimizer, "schedule": self.schedule}
        self.parts["scaler"] = self.scaler or amp

    def train(self):
        """Take three steps, and return each loss before and after scaling, and then the weights."""
        seen = []
        for _ in range(3):
            self.optimizer.zero_grad()
            x, labels = torch.rand(8, 3, device=self.device), torch.arange(8, device=self.device) % 2
            with torch.autocast(self.device, enabled=bool(self.scaler)):
                loss = nn.functional.cross_entropy(self.model(x), labels)
            if self.scaler:
                (scaled := self.scaler.scale(loss)).backward()
                self.scaler.step(self.optimizer)
                self.scaler.update()
            else:
                with amp.scale_loss(loss * 8, self.optimizer) as scaled:  # enough to overflow at first
                    scaled.backward()
                self.optimizer.step()
            self.schedule.step()
            seen.append([loss.item(), scaled.item()])
        return seen + [each.flatten().tolist() for each in self.model.parameters()]

    def masters(self):
        return [] if self.scaler else list(amp.master_params(self.optimizer))

    def save(self, file):
        states = {name: part.state_dict() for name, part in self.parts.items()}
        torch.save(states | {"masters": self.masters(), "random": torch.get_rng_state()}, file)

    def load(self, file):
        states = torch.load(file)
        for name, part in self.parts.items():
            part.load_state_dict(states[name])
        for master, saved in zip(self.masters(), states["masters"], strict=True):
            master.data.copy_(saved)
        torch.set_rng_state(states["random"])


def write_samples(folder):
    """Save each file, and in torch.json what came next in the process that saved it."""
    expected = {}
    for name in RUNS:
        with fresh_start(name, seed=0):
            run = Run(name)
            for _ in range(3):  # until APEX has found a scale that works
                run.train()
            run.save(folder / f"{name}.pt")
            expected[name] = run.train()
    (folder / "torch.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n", newline="\n")
