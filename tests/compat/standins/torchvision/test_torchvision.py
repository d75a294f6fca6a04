"""The stand-in for torchvision. Every download goes to a server that the test starts."""

import gzip
import hashlib
import http.server
import struct
import tarfile
import threading

import numpy as np
import pytest
import torch
from cifar_files import write_cifar
from fickle_files import Trickle
from torch.utils.data import DataLoader
from torchvision import datasets, models, ops, transforms, utils

Image = pytest.importorskip("PIL.Image")

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 6, 8), np.uint8)
RGB = PIXELS[:3].transpose(1, 2, 0)


def idx(array):
    return gzip.compress(
        bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()
    )


ARRAYS = PIXELS, np.arange(5, dtype=np.uint8), PIXELS[:2], np.array([7, 9], np.uint8)
FILES = {name: idx(array) for (name, _), array in zip(datasets.MNIST.resources, ARRAYS, strict=True)}


@pytest.fixture
def served(monkeypatch):
    """The files that the only mirror has."""
    files = dict(FILES)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path[1:] in files else 404)
            self.end_headers()
            self.wfile.write(files.get(self.path[1:], b""))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(datasets.MNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
        checksums = [(name, hashlib.md5(content).hexdigest()) for name, content in FILES.items()]
        monkeypatch.setattr(datasets.MNIST, "resources", checksums)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield files
        server.shutdown()


def test_mnist_is_downloaded_once_into_torchvisions_folders(served, tmp_path):
    steps = transforms.Compose([transforms.ToTensor(), transforms.Normalize((0.5,), (0.25,))])
    images, labels = next(iter(DataLoader(datasets.MNIST(tmp_path, transform=steps, download=True), 5)))
    np.testing.assert_allclose(images[:, 0], (PIXELS / 255 - 0.5) / 0.25, atol=1e-6)
    assert (images.dtype, labels.dtype, labels.tolist()) == (torch.float32, torch.int64, [0, 1, 2, 3, 4])
    assert (tmp_path / "MNIST/raw/t10k-labels-idx1-ubyte").is_file()
    served.clear()
    test = datasets.MNIST(str(tmp_path), train=False, target_transform=str, download=True)
    assert (test.data.dtype, test.data.shape, test.targets.tolist()) == (torch.uint8, (2, 6, 8), [7, 9])
    assert (test[1][0].size, test[1][1]) == ((8, 6), "9")


def test_a_bad_download_is_explained_and_leaves_nothing(served, tmp_path):
    served["train-images-idx3-ubyte.gz"] = b"other"
    with pytest.raises(RuntimeError, match=r"(?s)Error downloading train-images.*checksum"):
        datasets.MNIST(tmp_path, download=True)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    with pytest.raises(RuntimeError, match="Dataset not found"):
        datasets.MNIST(tmp_path)


@pytest.mark.parametrize(
    ("transform", "expected", "tolerance"),
    [
        (transforms.CenterCrop(4), RGB[1:5, 2:6], 0),
        (transforms.CenterCrop((9, 8)), np.pad(RGB, ((1, 2), (0, 0), (0, 0))), 0),
        (transforms.Pad((1, 2), fill=9), np.pad(RGB, ((2, 2), (1, 1), (0, 0)), constant_values=9), 0),
        (transforms.Pad(1, padding_mode="reflect"), np.pad(RGB, ((1, 1), (1, 1), (0, 0)), "reflect"), 0),
        (transforms.RandomHorizontalFlip(1), RGB[:, ::-1], 0),
        (transforms.RandomVerticalFlip(p=1), RGB[::-1], 0),
        (transforms.RandomHorizontalFlip(0), RGB, 0),
        (transforms.Resize(3), Image.fromarray(RGB).resize((4, 3), Image.Resampling.BILINEAR), 1),
        (transforms.Resize((12, 16), transforms.InterpolationMode.NEAREST), RGB.repeat(2, 0).repeat(2, 1), 0),
        (transforms.RandomRotation((90, 90), expand=True), np.rot90(RGB), 0),
        (transforms.ColorJitter(brightness=(0.5, 0.5)), RGB // 2, 0),
        (transforms.ColorJitter(saturation=(0, 0)), RGB @ np.tile([[0.299], [0.587], [0.114]], 3), 1.1),
        (transforms.ColorJitter(hue=(1 / 3, 1 / 3)), np.roll(RGB, 1, 2), 12),
        (transforms.Grayscale(), RGB @ [[0.299], [0.587], [0.114]], 1.1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_images_and_tensors_are_transformed_alike(transform, expected, tolerance):
    image, as_tensor = Image.fromarray(RGB), transforms.PILToTensor()
    for result in as_tensor(transform(image)), transform(as_tensor(image)):
        np.testing.assert_allclose(result.permute(1, 2, 0).float(), np.asarray(expected), atol=tolerance)


def test_a_random_crop_reaches_every_place_and_follows_the_seed():
    def corners():
        torch.manual_seed(0)
        crop = transforms.RandomCrop(3, padding=1)
        return [crop(torch.tensor([[[1, 2], [3, 4]]]))[0, 1, 1].item() for _ in range(30)]

    assert corners() == corners() and set(corners()) == {1, 2, 3, 4}


def test_rotation_and_the_way_back_to_an_image():
    steps = [transforms.ToTensor(), transforms.Lambda(lambda x: x + 1e-3), transforms.ToPILImage()]
    turned = transforms.Compose([*steps, transforms.RandomRotation((90, 90), expand=True)])(RGB)
    np.testing.assert_array_equal(turned, np.rot90(RGB))


def test_an_image_is_written_whole():
    utils.save_image(torch.ones(3, 2, 2), file := Trickle(), "bmp")
    with Image.open(file.inner) as image:
        np.testing.assert_array_equal(image, np.full((2, 2, 3), 255))


def test_a_grid_is_saved(tmp_path):
    utils.save_image(
        torch.tensor([-1.0, 0, 1]).view(3, 1, 1, 1), tmp_path / "a.png", nrow=2, padding=1, normalize=True
    )
    expected = np.zeros((5, 5, 3))
    expected[1, 3], expected[3, 1] = 128, 255
    with Image.open(tmp_path / "a.png") as image:
        np.testing.assert_array_equal(image, expected)


def test_a_random_resized_crop_keeps_to_its_area_or_takes_the_middle():
    image, nearest = torch.arange(64.0).view(1, 8, 8), transforms.InterpolationMode.NEAREST
    quarter = transforms.RandomResizedCrop(8, (0.25, 0.25), (1, 1), nearest)(image)
    assert quarter.shape == (1, 8, 8) and len(quarter.unique()) == 16
    assert torch.equal(transforms.RandomResizedCrop((2, 8), (1, 1), (4, 4))(image), image[:, 3:5])


def test_an_image_folder_numbers_its_classes_by_name(tmp_path):
    with pytest.raises(FileNotFoundError, match="a folder for each class"):
        datasets.ImageFolder(tmp_path)
    for name in "dog/deep/b.PNG", "dog/a.png", "cat/c.png":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS[0]).save(tmp_path / name)
    (tmp_path / "cat/notes.txt").touch()
    data = datasets.ImageFolder(tmp_path, transforms.PILToTensor())
    assert [(path[-5], label) for path, label in data.samples] == [("c", 0), ("a", 1), ("b", 1)]
    np.testing.assert_array_equal(data[2][0], [PIXELS[0]] * 3)


def test_fake_data_depends_only_on_the_index():
    first, later = (list(datasets.FakeData(3, (1, 4, 5), 7, np.array, random_offset=n)) for n in (0, 2))
    np.testing.assert_equal(first[2], later[0])
    assert first[0][0].shape == (4, 5) and (first[0][0] != first[1][0]).any()


# The counts are those of torchvision's manual.
@pytest.mark.parametrize(
    ("name", "count", "strided"),
    [("resnet18", 11689512, 1), ("resnet50", 25557032, 2), ("resnext50_32x4d", 25028904, 2)],
)
def test_a_resnet_has_torchvisions_parameters(name, count, strided):
    model = vars(models)[name]()
    assert sum(p.numel() for p in model.parameters()) == count
    assert model.get_submodule(f"layer2.0.conv{strided}").stride == (2, 2)
    assert "layer4.0.downsample.1.running_var" in model.state_dict()
    with pytest.raises(NotImplementedError, match="trained weights"):
        vars(models)[name](pretrained=True)


def test_cifar_is_downloaded_unpacked_and_checked(served, tmp_path):
    archive, batches = write_cifar(tmp_path, 100)
    served[archive.name], root = archive.read_bytes(), tmp_path / "root"
    with tarfile.open(archive) as tar:
        sums = {it.name.partition("/")[2]: hashlib.md5(tar.extractfile(it).read()).hexdigest() for it in tar}

    class Small(datasets.CIFAR100):
        url, tgz_md5 = datasets.MNIST.mirrors[0] + archive.name, hashlib.md5(served[archive.name]).hexdigest()
        train_list, test_list = [("train", sums["train"])], [("test", sums["test"])]
        meta = datasets.CIFAR100.meta | {"md5": sums["meta"]}

    image, label = Small(root, transform=transforms.PILToTensor(), download=True)[1]
    assert (image.tolist(), label) == (batches["train"][0][1].tolist(), batches["train"][1][1])
    served.clear()
    (root / "cifar-100-python/test").write_bytes(b"")
    with pytest.raises(RuntimeError, match=r"not found or corrupted.*test is missing or fails"):
        Small(root)
    test = Small(root, train=False, download=True)
    assert (test.targets, test.data.shape, test.class_to_idx["class 7"]) == (
        batches["test"][1],
        (2, 32, 32, 3),
        7,
    )


def test_erasing_fills_a_rectangle():
    erased = transforms.RandomErasing(1, (0.25, 0.25), (2.8, 2.8), value=(1, 2))(torch.zeros(2, 8, 8))
    assert (erased.sum((1, 2)).tolist(), erased[0].any(1).sum().item()) == ([14, 28], 7)


def test_boxes_keep_their_order_across_images():
    ramps = (torch.arange(6.0) + 0.5).expand(2, 1, 4, 6) * torch.tensor([1, 10]).view(2, 1, 1, 1)
    boxes = torch.tensor([[1.0, 1, 1, 3, 3], [0, 2, 1, 4, 3], [1, 3, 1, 5, 3]])
    assert ops.roi_align(ramps, boxes, 1, aligned=True).flatten().tolist() == [20, 3, 40]
    assert ops.nms(boxes[:, 1:], torch.tensor([0.2, 0.1, 0.3]), 0.3).tolist() == [2, 0]
    assert ops.batched_nms(boxes[:, 1:], torch.tensor([0.2, 0.1, 0.3]), boxes[:, 0], 0.3).tolist() == [
        2,
        0,
        1,
    ]


def test_autocast_runs_a_deformable_convolution_in_float32():
    layer, x = ops.DeformConv2d(2, 3, 2).cuda(), torch.randn(1, 2, 3, 3).cuda().half()
    with torch.autocast("cuda"):
        found = layer(x, torch.zeros(1, 8, 2, 2).cuda())
    expected = torch.nn.functional.conv2d(x.float(), layer.weight, layer.bias).half()
    assert found.dtype is torch.float16 and torch.equal(found, expected)
