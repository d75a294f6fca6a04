"""torch's recurrent layers under each kind of mixed precision. Their values are compared in tests/peers."""

import copy

import pytest
import torch
import torch.nn.functional as F
import torch_npu  # noqa: F401
from apex import amp
from torch import bfloat16, float16, float32, nn
from torch.nn.utils.rnn import pack_padded_sequence, pack_sequence, pad_packed_sequence

from minitensor import UpstreamWarning
from minitensor.device import simulate

KINDS = nn.RNN, nn.GRU, nn.LSTM, nn.RNNCell, nn.GRUCell, nn.LSTMCell


def dtypes(device):
    """The one dtype of all that each kind returns. Gradients must reach the float32 weights."""
    found = []
    for kind in KINDS:
        layer = kind(3, 4, device=device)
        result = layer(torch.ones(2, 3, device=device))
        tensors = [result] if torch.is_tensor(result) else result
        tensors = [x for each in tensors for x in (each if isinstance(each, tuple) else [each])]
        tensors[0].sum().backward()
        assert layer.weight_ih.grad.any() if "Cell" in kind.__name__ else layer.weight_ih_l0.grad.any()
        [dtype] = {each.dtype for each in tensors}
        found.append(dtype)
    return found


@pytest.mark.parametrize(
    ("profile", "device", "expected"),
    [
        ("gpu", "cuda", [float16] * 3 + [bfloat16] * 3),  # cuDNN's wrapper knows only float16
        ("ascend910b", "npu", [bfloat16, float32, float32] + [bfloat16] * 3),
    ],
)
def test_autocast(profile, device, expected):
    with simulate(profile), torch.autocast(device, bfloat16):
        assert dtypes(device) == expected


def test_on_an_npu_an_lstm_follows_a_half_input():
    with simulate("ascend910a"), torch.device("npu"):
        layer, x = nn.LSTM(3, 4), torch.ones(5, 2, 3).half()
        with torch.autocast("npu"):
            assert layer(x)[0].dtype == float16
        with pytest.raises(ValueError, match="does not match weight dtype"):
            layer(x)


def test_apex_o1_runs_them_in_half_and_ctc_in_float32():
    with simulate("ascend910a"), torch.device("npu"):
        amp.initialize(nn.Identity(), opt_level="O1", verbosity=0)
        assert dtypes("npu") == [float16] * 6
        out = nn.LSTM(3, 4)(pack_sequence([torch.ones(5, 3), torch.ones(2, 3)]))[0]
        scores, lengths = pad_packed_sequence(out)
        assert (scores.dtype, lengths.device.type) == (float16, "cpu")
        assert F.ctc_loss(scores, torch.tensor([1, 2]), lengths, [1, 1]).dtype == float32


def test_only_an_npu_has_ctc_in_half():
    def loss(device):
        return F.ctc_loss(torch.zeros(3, 1, 2, dtype=float16, device=device), torch.tensor([1]), [3], [1])

    with simulate("ascend910b"):
        assert loss("npu").dtype == float16
    with pytest.warns(UpstreamWarning, match="ctc_loss"):
        loss("cuda")


def test_a_weight_can_be_replaced_by_name_or_in_the_flat_list():
    layer, x = nn.RNN(1, 1, nonlinearity="relu", bias=False), torch.ones(2, 1)
    layer.flatten_parameters()
    layer._flat_weights = [torch.full((1, 1), 2.0), torch.ones(1, 1)]
    assert layer(x)[1].item() == 4
    layer._flat_weights[1] = torch.zeros(1, 1)
    assert layer(x)[1].item() == 2
    for name in layer._flat_weights_names:  # as weight dropout does
        delattr(layer, name)
        setattr(layer, name, torch.full((1, 1), 3.0))
    assert layer(x)[1].item() == 12


def test_a_copy_trains_its_own_weights():
    layer = nn.GRU(3, 4)
    layer(torch.ones(2, 3))
    twin = copy.deepcopy(layer).double()
    twin(torch.ones(2, 3).double())[0].sum().backward()
    assert [each.weight_hh_l0.grad is None for each in (layer, twin)] == [True, False]


def test_a_packed_sequence_moves_all_but_its_batch_sizes():
    packed = pack_padded_sequence(torch.ones(3, 2, 1), [1, 3], enforce_sorted=False).cuda().half()
    assert [each.device.type for each in packed] == ["cuda", "cpu", "cuda", "cuda"]
    assert packed.is_cuda and packed.to(float16) is packed
    with pytest.raises(RuntimeError, match="CPU int64"):
        pack_padded_sequence(torch.ones(3, 2, 1), torch.tensor([3, 1]).cuda())


@pytest.mark.filterwarnings("error::minitensor.UpstreamWarning")
def test_a_whole_layer_is_saved_and_loaded_with_the_classes_listed_by_torchs_paths(tmp_path):
    layer, x, modules = nn.LSTM(3, 4, 2, bidirectional=True), torch.randn(5, 2, 3), torch.nn.modules
    torch.save([layer, nn.Flatten(), F.relu], tmp_path / "layer.pt")
    listed = [modules.rnn.LSTM, modules.activation.MultiheadAttention, modules.flatten.Flatten, F.relu]
    with torch.serialization.safe_globals(listed):
        loaded, *_ = torch.load(tmp_path / "layer.pt")
    assert torch.equal(loaded(x)[0], layer(x)[0]) and loaded._flat_weights[0] is loaded.weight_ih_l0
