"""Train a CRNN with AMP to read strings of handwritten digits, made from scikit-learn's 8 x 8 ones.

Convolutions turn an image into a row of features, an LSTM reads the row both ways, and the CTC loss needs no
word of where each digit is. This is ordinary Paddle code, but for the import.
"""

import argparse
import itertools

import numpy as np

import minitensor as paddle
import minitensor.nn.functional as F
from minitensor import Tensor, nn

BATCH_SIZE, STEPS_PER_REPORT = 32, 100
MOST_DIGITS, WIDTH = 5, 56
STRIDE = 4  # pixels for each step of the LSTM
BLANK = 10  # the class that says "no new digit here"


# ---------------------------------------------------------------- the model


class CRNN(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for channels_in, channels_out in (1, 16), (16, 32):
            conv = nn.Conv2D(channels_in, channels_out, 3, padding=1, bias_attr=False)
            self.features.extend([conv, nn.BatchNorm2D(channels_out), nn.ReLU(), nn.MaxPool2D(2)])
        self.lstm = nn.LSTM(32 * 2, 48, direction="bidirect", time_major=True)
        self.head = nn.Linear(2 * 48, BLANK + 1)

    def forward(self, images: Tensor, lengths: Tensor) -> Tensor:
        """Logits of [time, batch, classes]. Under AMP the LSTM runs in float32, and the rest in half."""
        columns = self.features(images).flatten(1, 2).transpose([2, 0, 1])
        return self.head(self.lstm(columns, sequence_length=lengths)[0])


def decode(logits: Tensor, lengths: Tensor) -> list[list[int]]:
    """Take the likeliest class at each step, merge repeats, and drop the blanks."""
    paths = zip(logits.argmax(-1).T.tolist(), lengths.tolist(), strict=True)
    return [[each for each, _ in itertools.groupby(path[:length]) if each != BLANK] for path, length in paths]


# ---------------------------------------------------------------- data


class Strings:
    """Random strings: from the first 80% of the digits to train on, or from the rest to test."""

    def __init__(self, train: bool, seed: int) -> None:
        from sklearn.datasets import load_digits  # slow to import, and not needed for --help

        data = load_digits()
        cut = len(data.target) * 4 // 5
        part = slice(cut) if train else slice(cut, None)
        self.images, self.labels = data.images[part] / 16, data.target[part]
        self.random = np.random.default_rng(seed)

    def batch(self, size: int) -> list[Tensor]:
        """The images and the labels, both padded, and how many steps and digits each string has."""
        images, labels = np.zeros((size, 1, 8, WIDTH), "float32"), np.zeros((size, MOST_DIGITS), "int32")
        lengths, counts = np.zeros(size, "int64"), self.random.integers(1, MOST_DIGITS + 1, size)
        for i, count in enumerate(counts):
            chosen = self.random.integers(len(self.labels), size=count)
            ends = np.cumsum(8 + self.random.integers(4, size=count))  # with gaps of up to 3 pixels
            for image, end in zip(self.images[chosen], ends, strict=True):
                images[i, 0, :, end - 8 : end] = image
            labels[i, :count], lengths[i] = self.labels[chosen], -(-ends[-1] // STRIDE)
        return [paddle.to_tensor(each) for each in (images, labels, lengths, counts)]


# ---------------------------------------------------------------- training


def train(level: str, dtype: str, steps: int, seed: int) -> None:
    paddle.seed(seed)
    model, strings = CRNN(), Strings(train=True, seed=seed)
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(0.01, steps)
    optimizer = paddle.optimizer.Adam(
        schedule, parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(5.0)
    )
    if level == "O2":
        model, optimizer = paddle.amp.decorate(model, optimizer, "O2", dtype)
    scaler = paddle.amp.GradScaler(enable=level != "O0" and dtype == "float16", init_loss_scaling=1024)
    options = {"enable": level != "O0", "level": level, "dtype": dtype}

    test_images, test_labels, test_lengths, test_counts = Strings(train=False, seed=0).batch(500)
    truth = [row[:count] for row, count in zip(test_labels.tolist(), test_counts.tolist(), strict=True)]
    for step in range(1, steps + 1):
        images, labels, lengths, counts = strings.batch(BATCH_SIZE)
        with paddle.amp.auto_cast(**options):
            loss = F.ctc_loss(model.train()(images, lengths), labels, lengths, counts, blank=BLANK)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.clear_grad()
        schedule.step()
        if step % STEPS_PER_REPORT == 0 or step == steps:
            with paddle.no_grad(), paddle.amp.auto_cast(**options):
                read = decode(model.eval()(test_images, test_lengths), test_lengths)
            right = np.mean([a == b for a, b in zip(read, truth, strict=True)])
            print(f"step {step}: loss {loss.item():.4f}, {right:.1%} of the test strings right", flush=True)
    for written, found in zip(truth[:5], read, strict=False):
        print(f"{''.join(map(str, written)):>{MOST_DIGITS}} reads as {''.join(map(str, found))}")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--level", choices=["O0", "O1", "O2"], default="O2", help="O0 is plain float32")
    parser.add_argument("--dtype", choices=["float16", "bfloat16"], default="float16", help="the half type")
    parser.add_argument("--steps", type=int, default=500, help=f"batches of {BATCH_SIZE} strings")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the training strings")
    parser.add_argument(
        "--device", choices=paddle.device.profiles(), default="gpu", help="the simulated chip"
    )
    args = parser.parse_args(argv)
    if args.steps < 1 or args.seed < 0:
        parser.error("--steps must be at least 1, and --seed at least 0")
    paddle.set_device(args.device)
    train(args.level, args.dtype, args.steps, args.seed)


if __name__ == "__main__":
    main()
