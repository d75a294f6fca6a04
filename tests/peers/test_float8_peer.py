"""float8 against real torch and Paddle, and its products against mmaemu."""

import numpy as np
import pytest
from test_torch_tensor_peer import HERE, OURS, REAL, printed

import minitensor
from minitensor._errors import UpstreamWarning

torch, paddle, mmaemu = map(pytest.importorskip, ("torch", "paddle", "mmaemu"))
FORMATS = "float8_e4m3fn", "float8_e5m2"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("float8")


@pytest.fixture(scope="module")
def reports(folder):
    return [
        printed(*python, HERE / "float8_cases.py", folder / f"{i}.pt")
        for i, python in enumerate([OURS, REAL])
    ]


@pytest.mark.parametrize("part", ["ops", "casts", "products", "files"])
def test_the_stand_in_agrees_with_torch(reports, part):
    ours, real = reports
    assert ours[part] == real[part]


def test_only_what_cublas_lacks_is_refused(reports):
    assert [*reports[0]["products"].values()].count("refused") == 24  # of 80


def test_each_reads_the_others_file(reports, folder):
    for python, name in (OURS, "1.pt"), (REAL, "0.pt"):
        assert (
            printed(*python, HERE / "float8_cases.py", folder / "new.pt", folder / name)
            == reports[1]["files"]
        )


@pytest.mark.parametrize("dtype", FORMATS)
def test_paddles_casts(dtype):
    """Its CPU lets rounding carry past the largest number, and makes 448 of NaN. Its GPU does neither."""
    values = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    low, high = (464, 480) if dtype == "float8_e4m3fn" else (61439, 65536)
    values = np.append(
        values[~(np.isnan(values) | (abs(values) > low) & (abs(values) < high))], np.float32(1e30)
    )
    ours, real = (p.to_tensor(values).astype(dtype).numpy() for p in (minitensor, paddle))
    np.testing.assert_array_equal(ours, real, strict=True)
    assert repr(minitensor.finfo(dtype)) == repr(paddle.finfo(dtype))


@pytest.mark.parametrize("dtype", FORMATS)
def test_paddles_files(dtype, tmp_path):
    ours, real = ({"w": p.to_tensor([-1.5, 40.0]).astype(dtype)} for p in (minitensor, paddle))
    files = [str(tmp_path / name) for name in "abcd"]
    with pytest.warns(UpstreamWarning, match="as int8"):
        minitensor.save(ours, files[0])
    paddle.save(real, files[1])
    seen = paddle.load(files[0])["w"], paddle.load(files[1])["w"], minitensor.load(files[1])["w"]
    assert {(str(x.dtype), *x.tolist()) for x in seen} == {("paddle.int8", *real["w"].numpy())}

    minitensor.save(ours, files[2], safetensors=True)
    paddle.save(real, files[3], safetensors=True)
    for x in paddle.load(files[2], safetensors=True)["w"], minitensor.load(files[3], safetensors=True)["w"]:
        assert (str(x.dtype), x.astype("float32").tolist()) == (f"paddle.{dtype}", [-1.5, 40])


@pytest.mark.parametrize(("chip", "profile"), [("h100", "hopper"), ("l40s", "ada")])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_paddles_product_is_mmaemus(chip, profile, dtype):
    values = np.random.default_rng(0).normal(0, 30, (2, 16, 528)).astype("float32")
    x, y = minitensor.to_tensor(values, place=chip).astype("float8_e4m3fn")
    ours = minitensor.linalg.fp8_fp8_half_gemm_fused(x, y, False, True, scale=0.013, output_dtype=dtype)
    a, b = torch.from_numpy(values).to(torch.float8_e4m3fn)
    scales = torch.tensor(0.013), torch.tensor(1.0)
    real = mmaemu.scaled_mm(a, b.t(), *scales, out_dtype=getattr(torch, dtype), profile=profile, splitk=1)
    assert ours.tolist() == real.tolist()
