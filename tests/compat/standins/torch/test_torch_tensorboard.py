"""torch.utils.tensorboard, by reading back the events that it wrote."""

import importlib
import struct

import pytest
import torch

Event = pytest.importorskip("tensorboardX.proto.event_pb2").Event


def logged(folder):
    """A record is its length, a checksum, an event and another checksum."""
    data, found = next(folder.glob("events.*")).read_bytes(), {}
    while data:
        (size,) = struct.unpack_from("<Q", data)
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        found |= {(value.tag, event.step): value for value in event.summary.value}
    return found


def test_tensors_of_any_device_and_dtype_are_logged(tmp_path):
    weight = torch.nn.Parameter(torch.tensor([1.0, 2, 3]).npu().bfloat16())
    with importlib.import_module("torch.utils.tensorboard").SummaryWriter(tmp_path) as writer:
        writer.add_scalar("loss", weight.sum(), 7)
        writer.add_histogram("weight", values=weight, global_step=8)
        writer.add_image("sample", torch.zeros(3, 4, 5))
        with pytest.warns(UserWarning, match="add_graph writes nothing"):
            writer.add_graph(torch.nn.ReLU(), weight)
    found = logged(tmp_path)
    assert found["loss", 7].simple_value == found["weight", 8].histo.sum == 6
    assert (found["sample", 0].image.width, writer.get_logdir()) == (5, tmp_path)
