"""torchrun, or `python -m torch.distributed.run`: its options, for the one launcher."""

import argparse
import os
import tempfile
from collections.abc import Sequence
from typing import Any

import torch
from minitensor._common.distributed.launcher import Rank, launch

_NO_EFFECT = (
    "rdzv_backend", "rdzv_endpoint", "rdzv_conf", "monitor_interval", "start_method", "role", "local_addr",
    "max_restarts", "event_log_handler", "shutdown_timeout",
)  # fmt: skip


def _parser(legacy: bool) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="torchrun", description="Start ranks on this host, over MPI.")

    def option(name: str, *short: str, default: Any = None, **details: Any) -> None:
        default = os.environ.get(f"PET_{name.upper()}", default)
        if details.get("action") == "store_true":
            default = default not in (None, "0")
        spellings = dict.fromkeys([*short, f"--{name.replace('_', '-')}", f"--{name}"])
        parser.add_argument(*spellings, default=default, **details)

    option("nproc_per_node", default="1", help="how many ranks: a number, auto, gpu, npu or cpu")
    option("nnodes", default="1", help="only 1")
    option("node_rank", default=0, type=int, help="only 0")
    option("module", "-m", action="store_true", help="the script is a module")
    option("no_python", action="store_true", help="the script is an executable")
    option("redirects", "-r", default="0", choices=["0", "3"], help="3 sends the output to logs")
    option("tee", "-t", default="0", choices=["0", "3"], help="3 sends the output to logs, and shows it too")
    option("local_ranks_filter", default="", help="the ranks that --tee shows, such as 0,1")
    option("log_dir", help="where those logs go; by default, a new temporary folder")
    option("master_addr", default="127.0.0.1", help="becomes MASTER_ADDR, to which nothing connects")
    option("master_port", default=29500, type=int, help="becomes MASTER_PORT")
    option("rdzv_id", default="none", help="becomes TORCHELASTIC_RUN_ID")
    for name in _NO_EFFECT:
        option(name, help="has no effect")
    for name in "standalone", "run_path":
        option(name, action="store_true", help="has no effect")
    if legacy:
        option("use_env", action="store_true", help="do not give the script --local-rank")
    parser.add_argument("training_script")
    parser.add_argument("training_script_args", nargs=argparse.REMAINDER)
    return parser


def _count(word: str) -> int:
    if word in ("gpu", "npu"):
        return (torch.cuda if word == "gpu" else torch.npu).device_count()
    if word in ("auto", "cpu"):
        return (word == "auto" and torch.accelerator.device_count()) or os.cpu_count() or 1
    return int(word) if word.isdecimal() else 0


def _run(args: Sequence[str] | None, legacy: bool) -> None:
    parser = _parser(legacy)
    options = parser.parse_args(args)
    if options.nnodes.partition(":")[0] != "1" or options.node_rank:
        parser.error("this starts ranks on one host; for several, use mpiexec as docs/distributed.md shows")
    if not (count := _count(options.nproc_per_node)):
        parser.error(f"--nproc-per-node={options.nproc_per_node} gives no ranks; name a number from 1")
    if options.module and options.no_python:
        parser.error("--module and --no-python cannot go together")
    variables = {
        "MASTER_ADDR": options.master_addr,
        "MASTER_PORT": str(options.master_port),
        "TORCHELASTIC_RUN_ID": options.rdzv_id,
        "TORCHELASTIC_RESTART_COUNT": "0",
        "GROUP_RANK": "0",
    }
    folder = None
    if "3" in (options.redirects, options.tee):
        folder = os.path.abspath(options.log_dir or tempfile.mkdtemp(prefix="torchelastic_"))
    ranks = []
    for number in map(str, range(count)):
        told = [f"--local-rank={number}"] if legacy and not options.use_env else []
        program = ["-m"] * options.module + [options.training_script, *told, *options.training_script_args]
        shown = options.tee == "3" and number in (options.local_ranks_filter or number).split(",")
        ranks.append(Rank(program, variables, folder and os.path.join(folder, number, "stdout.log"), shown))
    if status := launch(ranks, parser.error, python=not options.no_python):
        raise SystemExit(status)


def main(args: Sequence[str] | None = None) -> None:
    """Run the ranks. If the job fails, exit with its status."""
    _run(args, legacy=False)


if __name__ == "__main__":
    main()
