"""The released wheels of transformers, accelerate, timm and safetensors, unchanged."""

import json
import re

import codebase
import numpy as np
import pytest

TEXT_MODELS = ["llama", "bert", "t5"]
IMAGE_MODELS = ["resnet", "vit", "convnext"]
REAL_TORCH = json.loads((codebase.HERE / "hugging_face_models.json").read_text())


@pytest.fixture(scope="module", params=["ascend910a", "ascend910b"])
def chip(request):
    return request.param


@pytest.fixture(scope="module")
def results(chip, tmp_path_factory):
    """From one process for each chip, since the imports take as long as the training."""
    command = "run", "--device", chip, codebase.HERE / "hugging_face_run.py"
    printed = codebase.run("hugging_face", *command, cwd=tmp_path_factory.mktemp(chip))
    return json.loads(printed.splitlines()[-1])


def test_the_libraries_find_the_npu(results):
    assert results["npu found"] == [True, True]
    assert results["versions"] == ["2.13.0+minitensor"] * 2


def test_accelerate_makes_empty_weights_and_fills_them(results):
    assert results["empty layer"] == ["meta", "npu:0", [[1, 2]], True]


@pytest.mark.parametrize("model", TEXT_MODELS + IMAGE_MODELS)
def test_float32_gives_what_real_torch_gave(results, chip, model):
    ours, real = results["float32"][model], REAL_TORCH[model]
    tolerance = 2e-2 if chip == "ascend910a" else 1e-4  # a 910A's float32 products have float16's precision
    np.testing.assert_allclose([ours["losses"], ours["norms"]], [real["losses"], real["norms"]], tolerance)
    assert ours.get("generated") == real.get("generated")


@pytest.mark.parametrize("library", REAL_TORCH["images"])
def test_a_picture_is_prepared_as_real_torchvision_did(results, library):
    # torchvision's second set of transforms resizes bytes in integers, which can be one level away.
    tolerance = 0.01 if library == "transformers" else 2e-4
    np.testing.assert_allclose(results["images"][library], REAL_TORCH["images"][library], atol=tolerance)


@pytest.mark.parametrize("model", TEXT_MODELS)
def test_the_trainer_teaches_a_model_to_count_in_float16(results, model):
    whole, _ = results[model]
    assert whole["dtypes"] == ["npu:0 torch.float16"]
    assert whole["losses"][-1] < whole["losses"][0] / 10
    assert whole["generated"] == [[5, 6, 7, 8]] * 3


@pytest.mark.parametrize("model", TEXT_MODELS)
def test_a_resumed_run_has_the_bits_of_the_whole_one(results, model):
    whole, resumed = results[model]
    assert whole["scale"] != 2**16
    assert resumed == whole


@pytest.mark.parametrize("model", IMAGE_MODELS)
def test_an_accelerate_loop_trains_a_timm_model_in_float16(results, model):
    assert results[model]["dtypes"] == ["npu:0 torch.float16"]
    assert sum(results[model]["losses"][-2:]) < sum(results[model]["losses"][:2]) / 3


@pytest.mark.parametrize("chip", ["ascend910a", "ascend910b"])
def test_the_doctor_names_the_layer_of_a_t5_that_overflows_after_half(chip, tmp_path):
    script = codebase.HERE / "hugging_face_overflow.py"
    printed = codebase.run("hugging_face", "doctor", "--device", chip, script, cwd=tmp_path, status=1)
    layers = re.findall(r"error: \w+: \w+ in layer (\S+),", printed)
    assert layers == ["encoder.block.0.layer.1.DenseReluDense.wo"]
