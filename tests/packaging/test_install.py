"""Each way of installing gives a package that works away from the checkout. Needs git and a package index."""

import os
import re
import shutil
import site
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pytest

import api_page

ROOT = Path(__file__).resolve().parents[2]
INSTALLED_AS = {
    "minitensor": "minitensor",
    "amp": "minitensor/amp",
    "devices": "minitensor/device",
    "optim": "minitensor/optimizer",
}
# Neither the checkout nor a git command that started these tests may leak into the child processes.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}

USER_SCRIPT = """
import importlib.metadata

import amp
import optim

import minitensor as paddle
import minitensor.compat

assert amp.OWNER == optim.OWNER == "user"
assert paddle.__version__ == importlib.metadata.version("minitensor-amp")

model = paddle.nn.Linear(4, 2)
optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())
model, optimizer = paddle.amp.decorate(model, optimizer, level="O2")
scaler = paddle.amp.GradScaler(init_loss_scaling=8.0)
with paddle.amp.auto_cast(level="O2"):
    output = model(paddle.ones([3, 4]))
scaler.scale(output.mean()).backward()
scaler.step(optimizer)
assert output.dtype == paddle.float16
assert (model.bias.numpy() < 0).all()

minitensor.compat.install_standins()
assert importlib.metadata.version("torch") == importlib.metadata.version("torch_npu") == "2.13.0+minitensor"
print(paddle.__file__)
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}\n{done.stderr}"
    return done.stdout.strip()


def build(source, out, *options):
    run(sys.executable, "-m", "build", *options, "--outdir", out, source, cwd=out)
    return out


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted changes are tested too."""
    copy = tmp_path_factory.mktemp("repository")
    listing = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listing.split("\0"):
        if name and os.path.lexists(ROOT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in ["init"], ["add", "."], ["commit", "--message", "Snapshot"]:
        run(*git, *command, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    [path] = build(repository, tmp_path_factory.mktemp("wheel"), "--wheel").glob("*.whl")
    return path


@pytest.fixture(scope="module")
def sdist(repository, tmp_path_factory):
    [path] = build(repository, tmp_path_factory.mktemp("sdist"), "--sdist").glob("*.tar.gz")
    return path


@pytest.fixture(scope="module")
def git_url(repository):
    return f"git+{repository.as_uri()}"


@pytest.fixture(scope="module")
def clone_without_links(repository, tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--config", "core.symlinks=false", repository, ".", cwd=clone)
    assert (clone / "minitensor" / "amp").is_file()
    return clone


def source_files(repository):
    """Where each file of the package belongs once installed."""
    names = run("git", "ls-files", "-z", *INSTALLED_AS, cwd=repository).strip("\0").split("\0")
    paths = (name.split("/", 1) for name in names)
    return {f"{INSTALLED_AS[folder]}/{rest}" for folder, rest in paths} - set(INSTALLED_AS.values())


def is_metadata(name):
    """The distribution's own. That of the stand-ins lies deeper, among the source."""
    return name.partition("/")[0].endswith(".dist-info")


def make_environment(folder):
    """A new environment that borrows our dependencies. Returns its interpreter and its site-packages."""
    venv.create(folder, symlinks=os.name != "nt")
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    packages = Path(run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))", cwd=folder))
    # The .pth files of a folder added this way are not read, so an editable minitensor stays out.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    return python, packages


def run_as_user(python, folder):
    """Train one step beside the user's own optim.py and amp.py. Returns where minitensor came from."""
    folder.mkdir()
    for name in "amp.py", "optim.py":
        (folder / name).write_text('OWNER = "user"')
    (folder / "train.py").write_text(USER_SCRIPT)
    return Path(run(python, "train.py", cwd=folder)).resolve().parent


def test_wheel_holds_each_source_file_once_and_nothing_else(repository, wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if not is_metadata(name)]
    assert "minitensor/py.typed" in names
    assert sorted(names) == sorted([*source_files(repository), "pytest_minitensor.py"])


@pytest.mark.parametrize("origin", ["wheel", "sdist", "git_url", "clone_without_links"])
def test_install(origin, repository, request, tmp_path):
    python, packages = make_environment(tmp_path / "venv")
    target = request.getfixturevalue(origin)
    run(
        python,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-compile",
        "--ignore-installed",
        target,
        cwd=tmp_path,
    )

    files = (path.relative_to(packages).as_posix() for path in packages.glob("*/**/*") if path.is_file())
    assert {name for name in files if not is_metadata(name)} == source_files(repository)
    assert run_as_user(python, tmp_path / "project") == (packages / "minitensor").resolve()


def test_editable_install(repository, tmp_path):
    python, packages = make_environment(tmp_path / "venv")
    run(python, "-m", "pip", "install", "--no-deps", "--ignore-installed", "-e", repository, cwd=tmp_path)

    assert not list(packages.rglob("*.py"))
    assert run_as_user(python, tmp_path / "project") == (repository / "minitensor").resolve()


def every_public_name():
    instances = {"Tensor": "x", "Layer": "model", "Optimizer": "optimizer", "GradScaler": "scaler"}
    yield "import minitensor.testing"
    for module in api_page.NAMESPACES:
        yield from (f"print({module.__name__}.{name})" for name in module.__all__)
    for cls in api_page.CLASSES.values():
        yield from (f"print({instances[cls.__name__]}.{name})" for name in api_page.members(cls))


@pytest.mark.parametrize("checker", ["mypy --strict --python-executable", "pyright --pythonpath"])
def test_a_type_checker_knows_every_public_name_and_finds_each_slip(checker, wheel, tmp_path):
    python, _ = make_environment(tmp_path / "venv")
    run(
        python, "-m", "pip", "install", "--no-deps", "--no-compile", "--ignore-installed", wheel, cwd=tmp_path
    )
    lines = [*Path(__file__).with_name("user_code.txt").read_text().splitlines(), *every_public_name()]
    (tmp_path / "user.py").write_text("\n".join(lines))

    command = [sys.executable, "-m", *checker.split(), python, "user.py"]
    report = subprocess.run(command, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True).stdout
    errors = {int(number) for number in re.findall(r"user\.py:(\d+)[:\d -]* error", report)}
    assert errors == {number for number, line in enumerate(lines, 1) if line.endswith("# slip")}, report
