"""LeNet (LeCun, Bottou, Bengio and Haffner, 1998)."""

from minitensor import nn, ops
from minitensor.ops.typing import Tensor


class LeNet(nn.Layer):
    """Two convolutions and three linear layers, for images [N, 1, 28, 28]."""

    def __init__(self, num_classes: int = 10) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.features = nn.Sequential(
            *(nn.Conv2D(1, 6, 3, padding=1), nn.ReLU(), nn.MaxPool2D(2, 2)),
            *(nn.Conv2D(6, 16, 5), nn.ReLU(), nn.MaxPool2D(2, 2)),
        )
        if num_classes > 0:
            self.fc = nn.Sequential(nn.Linear(400, 120), nn.Linear(120, 84), nn.Linear(84, num_classes))

    def forward(self, inputs: Tensor) -> Tensor:
        x = self.features(inputs)
        return self.fc(ops.flatten(x, 1)) if self.num_classes > 0 else x
