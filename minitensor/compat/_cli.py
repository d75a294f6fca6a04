"""The `minitensor` command."""

import argparse
import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence

from minitensor import _world
from minitensor._common.distributed.launcher import diagnosing_ranks
from minitensor._common.files.safe_globals import VARIABLE
from minitensor._version import __version__
from minitensor.device import by_name, profiles, set_device
from minitensor.doctor import Report, diagnose
from minitensor.doctor.search import StepLimit, Stop

from . import _prescribe
from ._chips import describe_chips
from ._program import run_program

_EXAMPLES = {
    None: """\
examples:
  minitensor doctor --steps 20 train.py      find out whether mixed precision works
  minitensor prescribe --steps 20 train.py   get the lines that cure it
  minitensor devices                         see which chips there are

minitensor COMMAND --help tells more.""",
    "run": """\
examples:
  minitensor run train.py --epochs 1                  a Paddle or CUDA script, on a simulated GPU
  minitensor run --device ascend910a train.py         a torch_npu script, on a chip that saturates
  minitensor run --device h100 -m package.train       a module

The exit status is the script's.""",
    "doctor": """\
examples:
  minitensor doctor --device gpu --steps 20 train.py --batch 2
  minitensor doctor --device ascend910a --steps 20 --html report.html train.py
  minitensor doctor --strict --steps 20 --json report.json train.py     in CI

The exit status is 1 if the script fails or an error is found, and with --strict a warning too.""",
    "prescribe": """\
examples:
  minitensor prescribe --steps 10 train.py --batch 2
  minitensor prescribe --device ascend910a --steps 10 train.py

It prints lines to paste, and does not change the script.
The exit status is 0 if the script is healthy with them.""",
    "devices": "example:\n  minitensor devices",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="minitensor",
        description="An accelerator's mixed precision, on any CPU.",
        epilog=_EXAMPLES[None],
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"minitensor {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    summary = "run a Paddle, torch, torch_npu or APEX script unchanged"
    program_command(commands, "run", summary).set_defaults(command=run)
    checkup = program_command(commands, "doctor", "run a script, and say whether its mixed precision works")
    checkup.add_argument("--html", metavar="FILE", help="write the report as a page too")
    checkup.add_argument("--json", metavar="FILE", help="write the findings as JSON too")
    checkup.add_argument("--strict", action="store_true", help="fail on warnings too")
    checkup.set_defaults(command=doctor)
    summary = "run a script several times, to find the least change that cures it"
    cure = program_command(commands, "prescribe", summary)
    cure.add_argument("--trial", help=argparse.SUPPRESS)
    arguments = sys.argv[1:] if argv is None else list(argv)
    cure.set_defaults(command=prescribe, arguments=arguments[1:])
    for each in checkup, cure:
        each.add_argument("--shadow", action="store_true", help="compare the forward pass with float32")
        each.add_argument("--steps", type=step_count, metavar="N", help="end the script after N steps")
    add_command(commands, "devices", "list the simulated chips").set_defaults(command=devices)
    if not arguments:
        parser.exit(2, parser.format_help())
    if arguments[0].endswith(".py"):
        parser.error(f"name a command first, as in: minitensor doctor {arguments[0]}")
    options = parser.parse_args(arguments)
    return options.command(options)


def step_count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, got {text!r}")
    return int(text)


def add_command(commands: "argparse._SubParsersAction", name: str, summary: str) -> argparse.ArgumentParser:
    return commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=_EXAMPLES[name],
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )


def program_command(
    commands: "argparse._SubParsersAction", name: str, summary: str
) -> argparse.ArgumentParser:
    """Add a command that ends in a program and its arguments. `prepare` takes what it parses."""
    parser = add_command(commands, name, summary)
    parser.usage = "%(prog)s [options] (script.py | -m module | -c code) [args ...]"
    parser.add_argument("--device", metavar="CHIP", help=f"the simulated chip: {', '.join(profiles())}")
    parser.add_argument(
        "--safe-globals",
        metavar="NAME",
        action="append",
        default=[],
        help="let loaded files rebuild this class, or all those that this module defines; may be repeated",
    )
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument("-m", dest="module", action="store_true", help="run a module, as python -m does")
    kinds.add_argument("-c", dest="code", action="store_true", help="run a string, as python -c does")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the script, then its own arguments")
    parser.set_defaults(refuse=parser.error)
    return parser


def prepare(options: argparse.Namespace) -> Callable[[], None]:
    """Choose the device, and return what runs the program. That lets its errors out, `SystemExit` too."""
    program = options.program[1:] if options.program[:1] == ["--"] else options.program
    if not program:
        options.refuse("name a script, or a module after -m")
    chips = {name for name, profile in profiles().items() if name != profile.kind}
    if options.device is None and chips & {word.removeprefix("--device=") for word in program[1:]}:
        print("minitensor: what follows the script goes to it. Put --device before it.", file=sys.stderr)
    if options.device is not None:
        try:
            set_device(by_name(options.device))
        except ValueError as error:
            options.refuse(f"--device: {error} (`minitensor devices` describes them)")
        os.environ["MINITENSOR_DEVICE"] = options.device  # for the processes that the program starts
    if not (options.module or options.code or os.path.exists(program[0])):
        options.refuse(
            f"can't open file {program[0]!r}: it is not in {os.getcwd()}. "
            "Give the script's path, with no 'python' before it, or a module's name after -m"
        )
    if names := [name.strip() for each in options.safe_globals for name in each.split(",")]:
        for name in names:
            if not all(map(str.isidentifier, name.split("."))) or name.endswith(".py"):
                options.refuse(
                    f"--safe-globals: {name!r} is no dotted name, such as model.Net or model; "
                    "the script itself is __main__"
                )
        os.environ[VARIABLE] = ",".join(filter(None, [os.environ.get(VARIABLE), *names]))
    return lambda: run_program(program[0], program[1:], module=options.module, code=options.code)


def devices(options: argparse.Namespace) -> int:
    print(describe_chips())
    return 0


def run(options: argparse.Namespace) -> int:
    prepare(options)()
    return 0


@contextlib.contextmanager
def watching(options: argparse.Namespace) -> Iterator[Report]:
    limit = StepLimit(options.steps) if options.steps else contextlib.nullcontext()
    with limit, diagnose(shadow=options.shadow, device=options.device) as report, contextlib.suppress(Stop):
        try:
            yield report
        except SystemExit as ending:
            if ending.code:
                raise


def prescribe(options: argparse.Namespace) -> int:
    program = prepare(options)
    if options.trial:
        return _prescribe.run_trial(options.trial, watching(options), program)
    return _prescribe.prescribe(options.arguments)


def doctor(options: argparse.Namespace) -> int:
    """Run the program under `diagnose`, and report however it ends. An error finding makes the status 1."""
    files = {kind: os.path.abspath(name) for kind in ("html", "json") if (name := getattr(options, kind))}
    if folders := [name for name in files.values() if os.path.isdir(name)]:
        options.refuse(f"{folders[0]} is a folder; name a file")
    if scripts := [name for name in files.values() if name.endswith(".py")]:
        options.refuse(f"the report would overwrite {scripts[0]}; name a file such as report.html")
    program = prepare(options)
    passed_on = [f"--{kind}={name}" for kind, name in files.items()]
    passed_on += [f"--{name}" for name in ("shadow", "strict") if getattr(options, name)]
    passed_on += [f"--{name}={it}" for name in ("device", "steps") if (it := getattr(options, name))]
    with diagnosing_ranks(passed_on) as status_of_ranks:
        try:
            with watching(options) as report:
                program()
        finally:
            sys.stdout.flush()
            rank, launched = _world.rank(), status_of_ranks()
            idle = launched is not None and not report.to_dict()["devices"]  # the ranks have reported
            if not idle:
                print(f"\n{f'Rank {rank}: ' if _world.size() > 1 else ''}{report}", flush=True)
            for kind, name in files.items() if launched is None else ():
                stem, suffix = os.path.splitext(name)
                getattr(report, f"save_{kind}")(f"{stem}.rank{rank}{suffix}" if rank else name)
    failing = ("error", "warning") if options.strict else ("error",)
    found = any(finding.severity in failing for finding in report.findings)
    return int(bool((found and not idle) or launched))
