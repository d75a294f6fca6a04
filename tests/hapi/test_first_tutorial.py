"""LeNet on MNIST through `Model.fit`, as a first program for Paddle has it, under the runner."""

import gzip
import hashlib
import os
import struct
import subprocess
import sys

import numpy as np
import pytest

PROGRAM = """
import paddle
from paddle.vision.transforms import Compose, Normalize

transform = Compose([Normalize(mean=[127.5], std=[127.5], data_format="CHW")])
train, test = (paddle.vision.datasets.MNIST(mode=mode, transform=transform) for mode in ("train", "test"))
model = paddle.Model(paddle.vision.models.LeNet(num_classes=10))
print(model.summary((1, 1, 28, 28)))
optimizer = paddle.optimizer.Adam(learning_rate=0.003, parameters=model.parameters())
model.prepare(optimizer, paddle.nn.CrossEntropyLoss(), paddle.metric.Accuracy(), amp_configs="O1")
model.fit(train, epochs=10, batch_size=32, verbose=1)
model.save("output/mnist")
model.load("output/mnist")
image, label = test[0]
assert model.predict_batch(image.reshape([1, 1, 28, 28]))[0].argmax() == label
print(model.evaluate(test, batch_size=64, verbose=1)["acc"])
"""


def test_lenet_learns_under_amp(tmp_path):
    pytest.importorskip("PIL")
    labels = np.arange(100, dtype=np.uint8) % 10
    images = np.random.default_rng(0).integers(0, 40, (100, 28, 28), np.uint8)
    for image, label in zip(images, labels, strict=True):
        image[4 + 2 * label : 6 + 2 * label] = 255
    (cache := tmp_path / ".cache/paddle/dataset/mnist").mkdir(parents=True)
    setup = "import paddle; paddle.seed(0); MNIST = paddle.vision.datasets.MNIST\n"
    for part, array in ("image", images), ("label", labels):  # these take the place of the downloads
        header = struct.pack(f">{array.ndim + 1}I", 2048 + array.ndim, *array.shape)
        (file := cache / part).write_bytes(data := gzip.compress(header + array.tobytes()))
        for mode in "train", "test":
            name = f"MNIST.{mode.upper()}_{part.upper()}"
            setup += f"{name}_URL, {name}_MD5 = {file.as_uri()!r}, {hashlib.md5(data).hexdigest()!r}\n"
    command = [sys.executable, "-m", "minitensor", "run", "-c", setup + PROGRAM]
    output = subprocess.check_output(
        command, cwd=tmp_path, env=os.environ | {"HOME": str(tmp_path)}, text=True
    )
    assert "{'total_params': 61610, 'trainable_params': 61610}" in output and float(output.split()[-1]) > 0.95
