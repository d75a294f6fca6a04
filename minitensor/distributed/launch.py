"""`python -m paddle.distributed.launch --gpus 0,1 train.py`: Paddle's options, for the one launcher."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from minitensor._common.distributed.launcher import Rank, launch
from minitensor.device import kinds, resolve

__all__: list[str] = []

_NO_EFFECT = (
    "master", "host", "start_port", "job_id", "log_level", "sort_ip", "enable_gpu_log", "legacy", "gloo_port",
    "with_gloo", "max_restart", "elastic_timeout",
)  # fmt: skip
_VISIBLE = {"gpu": ["CUDA_VISIBLE_DEVICES"], "npu": ["NPU_VISIBLE_DEVICES", "ASCEND_RT_VISIBLE_DEVICES"]}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="paddle.distributed.launch", description="Start data-parallel ranks on this host, over MPI."
    )

    def option(name: str, *aliases: str, default: str | None = None, **details: object) -> None:
        default = os.environ.get(f"PADDLE_{name.upper()}", default)
        parser.add_argument(f"--{name}", *aliases, default=default, **details)  # type: ignore[arg-type]

    option("devices", "--gpus", "--npus", "--xpus", "--selected_gpus", help="such as 0,1; by default, all")
    option("nproc_per_node", type=int, help="how many ranks; by default, one for each device")
    option("log_dir", default="log", help="where each rank writes its workerlog")
    option("log_overwrite", default="false", type=str.lower, help="true to start the logs afresh")
    option("run_mode", choices=["collective"], help="there are no parameter servers")
    option("nnodes", default="1", help="only 1")
    option("ips", default="", help="only one")
    option("rank", default="0", help="of this host: only 0")
    option("elastic_level", choices=["-1", "0"], help="nothing is restarted")
    for name in _NO_EFFECT:
        parser.add_argument(f"--{name}", help="has no effect")
    parser.add_argument("training_script")
    parser.add_argument("training_script_args", nargs=argparse.REMAINDER)
    return parser


def _main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(argv)
    if options.nnodes.partition(":")[0] != "1" or "," in options.ips or options.rank not in ("-1", "0"):
        parser.error("this starts ranks on one host; for several, use mpiexec as docs/distributed.md shows")
    profile = resolve(None).profile
    listed = next(filter(None, map(os.environ.get, _VISIBLE.get(profile.kind, []))), "all")
    visible = [*map(str, range(profile.count))] if listed == "all" else listed.replace(" ", "").split(",")
    chosen = options.devices.replace(" ", "").split(",") if options.devices else visible
    count = len(chosen) if options.nproc_per_node is None else options.nproc_per_node
    if count < 1:
        parser.error(f"--nproc_per_node must be at least 1, got {count}")
    if profile.kind != "cpu" and not (set(chosen) <= set(visible) and count <= len(chosen)):
        parser.error(
            f"cannot put {count} ranks on devices {','.join(chosen)}, of {','.join(visible)} visible"
        )

    ranks = []
    for number in range(count):
        log = Path(options.log_dir, f"workerlog.{number}").absolute()
        if options.log_overwrite in ("true", "t", "yes", "y", "on", "1"):
            log.unlink(missing_ok=True)
        variables = {"PADDLE_LOG_DIR": str(log.parent)}
        index = number if profile.kind == "cpu" else visible.index(chosen[number])
        for kind, each in kinds().items():  # the script may yet choose another kind
            if kind != "cpu" and index < each.count:
                variables[f"FLAGS_selected_{kind}s"] = str(index)
        program = [options.training_script, *options.training_script_args]
        ranks.append(Rank(program, variables, str(log), shown=number == 0))
    print(f"LAUNCH {count} rank{'s' * (count > 1)}, with logs in {log.parent}")
    return launch(ranks, parser.error, python=options.training_script.endswith(".py"))


if __name__ == "__main__":
    raise SystemExit(_main())
