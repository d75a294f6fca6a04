"""The digits example under `mpiexec`, on this host."""

import pytest
from test_digits_example import MODES, table, write_set

import digits
from launching import launch, needs_mpi

pytestmark = needs_mpi


@pytest.mark.parametrize(("device", "modes"), [("gpu", MODES), ("ascend910a", MODES[:3])])
def test_two_ranks_learn_together_and_one_speaks(tmp_path, device, modes):
    write_set(tmp_path, "t10k", 159)  # 127 to train on, which two ranks cannot share evenly
    options = ["--data", tmp_path, "--epochs", 25, "--device", device, "--init-loss-scaling", 1e7]
    status, output = launch(digits.__file__, *options)
    assert status == 0, output
    assert output.count("127 digits to train on, 32 to test; epochs: 25; ranks: 2") == 1
    for mode, (accuracy, _, skipped, steps) in table(output, modes).items():
        assert (accuracy, steps) == (100, 50), mode
        assert (skipped > 0) == mode.endswith(" float16"), mode
