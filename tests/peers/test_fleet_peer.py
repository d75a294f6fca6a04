"""`fleet` in one process, against real Paddle's."""

import json

import pytest

import minitensor
import record_strategy

pytest.importorskip("paddle")
pytestmark = pytest.mark.filterwarnings("ignore")


def test_the_strategy_has_paddles_fields_and_defaults():
    assert json.loads(record_strategy.FILE.read_text()) == record_strategy.fields()


def test_one_worker_answers_as_paddles_does():
    from paddle.distributed import fleet

    def answers(fleet):
        before = hasattr(fleet.fleet, "_hcg")
        hcg = fleet.init(is_collective=True).get_hybrid_communicate_group()
        names = [name for name in dir(minitensor.distributed.fleet.HybridCommunicateGroup) if name[0] != "_"]
        found = {name: getattr(hcg, name)() for name in names}
        for name in ["worker_index", "worker_num", "is_first_worker", "is_server", "node_num", "local_rank"]:
            found[name] = getattr(fleet, name)()
        return before, {
            name: (x.rank, x.ranks, x.nranks, x.world_size, x.is_member()) if name.endswith("group") else x
            for name, x in found.items()
        }

    assert answers(minitensor.distributed.fleet) == answers(fleet)
