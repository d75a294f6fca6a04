import gzip
import re
import struct

import numpy as np
import pytest

import digits

IMAGES, LABELS = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"
MODES = ["float32", "O1 float16", "O2 float16", "O1 bfloat16", "O2 bfloat16"]


def idx(array):
    array = np.asarray(array, "uint8")
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_set(folder, prefix, count, zipped=False, side=10):
    """Images in which the digit d is a bright line along row d."""
    labels = np.arange(count) % 10
    images = np.zeros((count, side, side))
    images[np.arange(count), labels] = 255
    for name, array in ("images-idx3", images), ("labels-idx1", labels):
        path = folder / f"{prefix}-{name}-ubyte{'.gz' if zipped else ''}"
        path.write_bytes(gzip.compress(idx(array)) if zipped else idx(array))


def table(output, modes=MODES):
    """Mode -> accuracy, memory, skipped steps and steps, read from the printed table."""
    rows = re.findall(r"^(.+?) +([\d.]+)% +[\d.]+ s +([\d.]+) MiB +(\d+) of (\d+)$", output, re.MULTILINE)
    assert [row[0] for row in rows] == modes
    return {mode: [float(number) for number in numbers] for mode, *numbers in rows}


@pytest.mark.parametrize("options", [[], ["--device", "a100"], ["--device", "h100"]], ids=" ".join)
def test_every_mode_learns_the_scikit_learn_digits(options, capsys):
    digits.main(["--epochs", "3", *options])
    for mode, (accuracy, memory, skipped, steps) in table(capsys.readouterr().out).items():
        assert accuracy > 80, mode
        assert memory > 0, mode
        assert steps == 69, mode
        assert skipped <= (10 if mode.endswith(" float16") else 0), mode


def test_every_mode_learns_from_idx_files(tmp_path, capsys):
    write_set(tmp_path, "t10k", 50, zipped=True)
    digits.main(["--data", str(tmp_path), "--epochs", "30", "--seed", "1"])
    output = capsys.readouterr().out
    assert "40 digits to train on, 10 to test" in output
    assert [accuracy for accuracy, *_ in table(output).values()] == [100] * 5


def test_a_device_without_bfloat16_recovers_from_a_huge_loss_scale(tmp_path, capsys):
    write_set(tmp_path, "t10k", 50)
    options = ["--epochs", "50", "--device", "ascend910a", "--init-loss-scaling", "1e9"]
    digits.main(["--data", str(tmp_path), *options])
    output = capsys.readouterr().out
    assert "no bfloat16" in output
    for mode, (accuracy, _, skipped, _) in table(output, MODES[:3]).items():
        assert accuracy == 100 and (skipped == 0 if mode == "float32" else 10 < skipped < 25), mode


@pytest.mark.parametrize("option", ["--device=tpu", "--init-loss-scaling=0", "--init-loss-scaling=nan"])
def test_a_bad_option_is_named(option, capsys):
    with pytest.raises(SystemExit):
        digits.main([option])
    assert option.partition("=")[0] in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("prefix", ["train", "t10k"])
def test_a_single_set_is_split_in_order(tmp_path, prefix):
    write_set(tmp_path, prefix, 10)
    train, test = digits.load_mnist(tmp_path)
    assert (train.labels.tolist(), test.labels.tolist()) == ([0, 1, 2, 3, 4, 5, 6, 7], [8, 9])
    assert test.images[0].mean(axis=1).tolist() == [0, 0, 0, 0, 0, 0, 0, 0, 1, 0]


def test_two_sets_are_used_whole(tmp_path):
    write_set(tmp_path, "train", 30, zipped=True)
    write_set(tmp_path, "t10k", 20)
    train, test = digits.load_mnist(tmp_path)
    assert (train.images.shape, test.images.shape) == ((30, 10, 10), (20, 10, 10))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        pytest.param(LABELS, None, "has no", id="missing"),
        pytest.param(IMAGES, b"", "not an IDX file", id="empty"),
        pytest.param(IMAGES, b"<html>404 Not Found</html>", "not an IDX file", id="foreign"),
        pytest.param(IMAGES, idx(np.zeros((10, 10, 10)))[:-1], "damaged", id="truncated"),
        pytest.param(LABELS, gzip.compress(idx(range(10)))[:-9], "damaged", id="truncated gzip"),
        pytest.param(LABELS, idx(range(9)), "9 labels", id="too few labels"),
        pytest.param(LABELS, idx(range(1, 11)), "not a digit", id="bad label"),
        pytest.param(IMAGES, idx(np.zeros((10, 2, 2))), "at least", id="tiny images"),
    ],
)
def test_a_bad_file_is_named(tmp_path, file, content, message):
    write_set(tmp_path, "t10k", 10)
    (tmp_path / file).unlink()
    if content is not None:
        (tmp_path / file).write_bytes(content)
    with pytest.raises(SystemExit, match=message) as error:
        digits.main(["--data", str(tmp_path)])
    assert file in str(error.value)


def test_a_bad_folder_is_explained(tmp_path):
    with pytest.raises(SystemExit, match="is not a folder"):
        digits.main(["--data", str(tmp_path / "absent")])
    with pytest.raises(SystemExit, match="has no MNIST files"):
        digits.main(["--data", str(tmp_path)])
    write_set(tmp_path, "train", 10, side=12)
    write_set(tmp_path, "t10k", 10)
    with pytest.raises(SystemExit, match="differ in size"):
        digits.main(["--data", str(tmp_path)])
