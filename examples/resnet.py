"""Train a small ResNet on scikit-learn's 8 x 8 digits with AMP, saving a checkpoint after each epoch.

Stop it at any moment, and `--resume` ends with the very weights of a run that was never stopped.
This is ordinary Paddle code, but for the import.
"""

import argparse
import sys
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

import minitensor as paddle
import minitensor.nn.functional as F
from minitensor import Tensor, nn
from minitensor.io import DataLoader, Dataset, DistributedBatchSampler

BATCH_SIZE = 64


# ---------------------------------------------------------------- the model


def conv_bn(channels_in: int, channels_out: int, size: int, stride: int = 1) -> nn.Layer:
    return nn.Sequential(
        nn.Conv2D(channels_in, channels_out, size, stride, padding=size // 2, bias_attr=False),
        nn.BatchNorm2D(channels_out),
    )


class BasicBlock(nn.Layer):
    def __init__(self, channels_in: int, channels_out: int, stride: int) -> None:
        super().__init__()
        self.first = conv_bn(channels_in, channels_out, 3, stride)
        self.second = conv_bn(channels_out, channels_out, 3)
        same_shape = stride == 1 and channels_in == channels_out
        self.shortcut = nn.Identity() if same_shape else conv_bn(channels_in, channels_out, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.second(F.relu(self.first(x))) + self.shortcut(x))


class ResNet(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.stem = conv_bn(1, 16, 3)
        self.blocks = nn.Sequential(BasicBlock(16, 16, 1), BasicBlock(16, 32, 2), BasicBlock(32, 64, 2))
        self.head = nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Dropout(0.1), nn.Linear(64, 10))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.blocks(F.relu(self.stem(images))))


# ---------------------------------------------------------------- data


class Digits(Dataset):
    """The first 80% of the digits to train on, or the rest to test."""

    def __init__(self, train: bool) -> None:
        from sklearn.datasets import load_digits  # slow to import, and not needed for --help

        data = load_digits()
        cut = len(data.target) * 4 // 5
        part = slice(cut) if train else slice(cut, None)
        self.images = (data.images[part, np.newaxis] / 16).astype("float32")
        self.labels = data.target[part].astype("int64")

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self.images[index], self.labels[index]

    def __len__(self) -> int:
        return len(self.labels)


# ---------------------------------------------------------------- training


class Trainer:
    def __init__(self, level: str, dtype: str) -> None:
        self.level, self.dtype, self.epoch = level, dtype, 0
        self.model = ResNet()
        self.schedule = paddle.optimizer.lr.ExponentialDecay(0.05, gamma=0.7)
        self.optimizer = paddle.optimizer.Momentum(
            self.schedule, momentum=0.9, parameters=self.model.parameters(), weight_decay=5e-4
        )
        if level == "O2":
            self.model, self.optimizer = paddle.amp.decorate(self.model, self.optimizer, "O2", dtype)
        self.scaler = paddle.amp.GradScaler(
            enable=level != "O0" and dtype == "float16", incr_every_n_steps=30
        )

    def auto_cast(self) -> AbstractContextManager:
        return paddle.amp.auto_cast(enable=self.level != "O0", level=self.level, dtype=self.dtype)

    def train_epoch(self, digits: Digits) -> float:
        """Return the mean loss."""
        self.model.train()
        sampler = DistributedBatchSampler(digits, BATCH_SIZE, shuffle=True, drop_last=True)
        sampler.set_epoch(self.epoch)  # the order depends on nothing else, so there is no more to save
        losses = []
        for images, labels in DataLoader(digits, batch_sampler=sampler):
            with self.auto_cast():
                loss = F.cross_entropy(self.model(images).astype("float32"), labels)
            self.scaler.scale(loss).backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.optimizer.clear_grad()
            losses.append(loss.item())
        self.schedule.step()
        self.epoch += 1
        return float(np.mean(losses))

    @paddle.no_grad()
    def accuracy(self, digits: Digits) -> float:
        self.model.eval()
        metric = paddle.metric.Accuracy()
        for images, labels in DataLoader(digits, batch_size=BATCH_SIZE):
            with self.auto_cast():
                logits = self.model(images)
            metric.update(metric.compute(logits.astype("float32"), labels))
        return metric.accumulate()

    def save(self, path: Path) -> None:
        """Leave out any one of these, and a resumed run drifts from an unbroken one."""
        checkpoint = {
            "options": f"--level {self.level} --dtype {self.dtype}",
            "epoch": self.epoch,
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),  # with the schedule and the master weights
            "scaler": self.scaler.state_dict(),
            "random": paddle.get_rng_state(),  # for dropout
        }
        paddle.save(checkpoint, str(path))

    def load(self, path: Path) -> None:
        checkpoint = paddle.load(str(path))
        if not isinstance(checkpoint, dict) or "options" not in checkpoint:
            raise ValueError(f"{path} was not written by this script")
        if checkpoint["options"] != f"--level {self.level} --dtype {self.dtype}":
            raise ValueError(f"{path} needs {checkpoint['options']}")
        self.epoch = checkpoint["epoch"]
        self.model.set_state_dict(checkpoint["model"])
        self.optimizer.set_state_dict(checkpoint["optimizer"])
        self.scaler.load_state_dict(checkpoint["scaler"])
        paddle.set_rng_state(checkpoint["random"])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--level", choices=["O0", "O1", "O2"], default="O2", help="O0 is plain float32")
    parser.add_argument("--dtype", choices=["float16", "bfloat16"], default="float16", help="the half type")
    parser.add_argument("--epochs", type=int, default=8, help="in all, counting those already done")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and dropout of a new run")
    parser.add_argument("--checkpoint", type=Path, default="resnet.pdckpt", help="the file to write")
    parser.add_argument("--resume", action="store_true", help="go on from the checkpoint")
    args = parser.parse_args(argv)
    if args.epochs < 1:
        parser.error("--epochs must be at least 1")
    if args.checkpoint.is_dir():
        parser.error(f"--checkpoint must be a file, and {args.checkpoint} is a folder")

    paddle.seed(args.seed)
    trainer = Trainer(args.level, args.dtype)
    if args.resume:
        try:
            trainer.load(args.checkpoint)
        except (OSError, ValueError) as error:
            sys.exit(f"error: cannot resume: {error}")
        print(f"Resuming after epoch {trainer.epoch}.")

    train, test = Digits(train=True), Digits(train=False)
    while trainer.epoch < args.epochs:
        loss = trainer.train_epoch(train)
        trainer.save(args.checkpoint)
        print(f"epoch {trainer.epoch}: loss {loss:.4f}, accuracy {trainer.accuracy(test):.2%}", flush=True)


if __name__ == "__main__":
    main()
