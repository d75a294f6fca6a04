"""The ops that make, code and prune boxes, against real Paddle."""

import numpy as np
import pytest

import minitensor
from minitensor.vision._boxes import multiclass_nms3

real = pytest.importorskip("paddle")


def draw(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 20, (2, 60, 2))
    boxes = np.concatenate([corners, corners + random.uniform(1, 20, (2, 60, 2))], -1)
    floats = {
        "boxes": boxes,
        "scores": random.random((2, 3, 60)),
        "moves": random.normal(size=(2, 60, 4)),
        "x": random.normal(size=(2, 16, 3, 5)),
        "image": np.zeros((2, 3, 30, 40)),
    }
    ints = {"sizes": np.int32([[30, 40], [25, 18]]), "counts": np.int32([25, 0, 15])}
    return {name: array.astype("float32") for name, array in floats.items()} | ints


def flat(result):
    if isinstance(result, list | tuple):
        return [array for each in result for array in flat(each)]
    return [np.array(None) if result is None else result.numpy()]


PROPOSE = (
    "V.generate_proposals(scores.reshape([2, 6, 5, 6])[:, :2], moves.reshape([2, 8, 5, 6]), sizes * 1.0, "
    "boxes[0].reshape([5, 6, 2, 4]), boxes[1].reshape([5, 6, 2, 4]) / 20, {}, return_rois_num=True)"
)
OWN = "boxes.reshape([40, 3, 4]), scores[0].reshape([60, 3])[:40], counts"
CALLS = [
    "V.yolo_box(x, sizes, [10, 13, 16, 30], 3, 0.4, 8)",
    "V.yolo_box(x[..., :3], sizes, [10, 13, 16, 30], 3, 0.0, 16, False, scale_x_y=1.2)",
    "V.yolo_box(x, sizes, [10, 13, 16, 30], 2, 0.3, 32, iou_aware=True, iou_aware_factor=0.4)",
    "V.prior_box(x, image, [4.0, 9.0], [8.0, 30.0], [2.0, 0.5, 3.0], flip=True, clip=True)",
    "V.prior_box(x, image, [4.0], [8.0], [2.0], [1.0, 2.0, 3.0, 4.0], False, False, [7.0, 9.0], 0.25, True)",
    "V.prior_box(x, image, 6.0)",
    "V.box_coder(boxes[0], boxes[1], boxes[1, :7])",
    "V.box_coder(boxes[0], [0.1, 0.1, 0.2, 0.2], boxes[1, :7], box_normalized=False)",
    "V.box_coder(boxes[0], boxes[1] / 20, moves, 'decode_center_size')",
    "V.box_coder(boxes[0, :2], boxes[1, :2] / 20, moves, 'decode_center_size', False, 1)",
    "V.box_coder(boxes[0, :2], [0.1, 0.1, 0.2, 0.2], moves, 'decode_center_size', axis=1)",
    "V.matrix_nms(boxes, scores, 0.2, 0.3, -1, -1)",
    "V.matrix_nms(boxes, scores, 0.2, 0.1, 20, 30, True, 1.5, -1, False, True)",
    "V.matrix_nms(boxes, scores, 2.0, 0.1, 20, 30, return_index=True, return_rois_num=False)",
    "nms3(boxes, scores, None, 0.2, -1, -1, 0.3, True, 1.0, 0)",
    "nms3(boxes, scores, None, 0.1, 30, 25, 0.4, False, 1.0, -1)",
    "nms3(boxes, scores, None, 0.1, -1, 100, 0.9, True, 0.9, 1)",
    "nms3(boxes, scores, None, 2.0, 30, 25, 0.4, False, 1.0, -1)",
    f"nms3({OWN}, 0.1, -1, 12, 0.4, True, 1.0, 3)",
    f"nms3({OWN}, 0.3, 9, 100, 0.2, False, 1.0, 0)",
    *map(
        PROPOSE.format,
        ["6000, 1000", "40, 9, 0.3, 4.0", "0, 0, 0.9, 2.0, 0.9, True", "0, 5, 0.0", "9, 9, 0.5, 99.0"],
    ),
    "V.distribute_fpn_proposals(boxes[0, :40], 2, 5, 4, 12, rois_num=counts)",
    "V.distribute_fpn_proposals(boxes[1, :40], 1, 6, 3, 9, True, counts)",
]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("seed", range(3))
def test_call(call, seed):
    def run(paddle, nms3):
        tensors = {name: paddle.to_tensor(array) for name, array in draw(seed).items()}
        return flat(eval(call, {"V": paddle.vision.ops, "nms3": nms3} | tensors))

    for ours, theirs in zip(
        run(minitensor, multiclass_nms3), run(real, real._C_ops.multiclass_nms3), strict=True
    ):
        if ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)
