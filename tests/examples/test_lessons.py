"""Each lesson runs once. Its page must show what it printed, and its variables must bear out the prose."""

import functools
import re
import subprocess
import sys

import numpy as np
import pytest

import lesson_pages
from lesson_pages import SCRIPTS


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plots")

    @functools.cache
    def run(number):
        plot = lesson_pages.plot_of(SCRIPTS[number])
        return lesson_pages.run(SCRIPTS[number], *(["--plot", str(folder / plot.name)] if plot else []))

    return run


@pytest.mark.parametrize("number", SCRIPTS)
def test_the_page_is_current(number, lesson):
    script, (output, variables) = SCRIPTS[number], lesson(number)
    page = lesson_pages.page_of(script).read_text(encoding="utf-8")
    assert lesson_pages.render(script, output) == page, f"run `python tools/lesson_pages.py {number}`"
    if plot := variables.get("PLOT"):
        assert "</svg>" in plot.read_text(encoding="utf-8")


def test_a_lesson_runs_from_any_folder_and_writes_nothing(tmp_path, lesson):
    done = subprocess.run([sys.executable, SCRIPTS[1]], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr, done.stdout) == (0, "", lesson(1).output)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("number", "name", "message"),
    [
        (3, "plot.txt", "must end in"),
        (3, "absent/plot.svg", "folder that exists"),
        (8, "a.svg", "unrecognized"),
    ],
)
def test_a_plot_that_cannot_be_drawn_is_refused_at_once(number, name, message, tmp_path, capsys):
    with pytest.raises(SystemExit):
        lesson_pages.run(SCRIPTS[number], "--plot", str(tmp_path / name))
    assert message in capsys.readouterr().err


def test_one_formula_decodes_both_formats(lesson):
    seen = lesson(1).variables
    bits = np.arange(2**16, dtype="uint16")
    np.testing.assert_array_equal(seen["values"]["float16"], bits.view("float16"))
    with np.errstate(invalid="ignore"):  # signalling NaNs
        top_halves = (bits.astype("uint32") << 16).view("float32").astype("float64")
    np.testing.assert_array_equal(seen["values"]["bfloat16"], top_halves)
    assert seen["agrees"] == {"float16": True, "bfloat16": True}
    assert [seen["rounded"][x][0] for x in (2049, 2051, 65519, 65520, 2e-8)] == [2048, 2052, 65504, np.inf, 0]


def test_half_totals_stall_and_float32_totals_do_not(lesson):
    seen = lesson(2).variables
    assert (seen["running"]["float16"][-1], seen["running"]["bfloat16"][-1]) == (2048, 256)
    assert seen["summed"]["float16"] == np.float16(seen["exact"][-1])
    assert abs(seen["summed"]["bfloat16"] - seen["exact"][-1]) <= 8
    one_by_one, by_matmul = np.transpose(list(seen["errors"].values()))
    assert one_by_one[1:] / one_by_one[:-1] == pytest.approx(2, abs=0.6)
    assert by_matmul.max() < 2**-11
    assert (seen["in_half"].item(), seen["under_amp"].item()) == (np.inf, 561718)


def test_training_stalls_without_masters_and_recovers_with_them(lesson):
    seen = lesson(3).variables
    assert seen["nudged"] == {"float32": pytest.approx(0.155, abs=1e-4), "float16": 0.125, "bfloat16": 0.125}
    losses, accuracy, _ = seen["runs"]["float32"]
    assert accuracy > 0.7
    for dtype, share in ("float16", 0.4), ("bfloat16", 0.05):
        stalled, _, frozen = seen["runs"][dtype]
        assert stalled[0] - stalled[-1] < share * (losses[0] - losses[-1])
        assert frozen > 0.5
        assert seen["runs"][f"{dtype} with masters"][0] == pytest.approx(losses, abs=0.01)


def test_training_fails_without_a_loss_scale_and_recovers_with_one(lesson):
    seen = lesson(4).variables
    zero, _, _, inf = np.transpose(list(seen["shares"].values()))
    assert zero == pytest.approx([0, 1, 0, 0], abs=0.001)
    assert list(inf > 0) == [False, False, False, True]
    for name, (_, accuracy, _) in seen["runs"].items():
        assert accuracy < 0.15 if name == "float16" else accuracy > 0.95
    powers = np.log2(seen["runs"]["float16, dynamic scale"][2])
    assert list(powers[:101:10]) == list(range(16, 27))
    assert set(np.diff(powers[-100:])) == {-1, 0, 1}
    assert np.ptp(powers[-100:]) <= 3


def test_the_levels_differ_in_dtypes_and_in_memory(lesson):
    seen = lesson(5).variables
    o1, o2 = seen["traces"]["O1"], seen["traces"]["O2"]
    assert [row.dtype for row in o1 if row.op == "gelu"] == ["float16", "float32"]
    assert {"layer_norm", "softmax", "reduce_mean"} < {row.op for row in o1 if row.reason == "black list"}
    assert {row.dtype for row in o2[1:]} == {"float16", "int64"}

    count = sum(np.prod(parameter.shape) for parameter in seen["model"].parameters())
    memory = seen["memory"]
    for level, sizes in ("float32", [4, 4, 8]), ("O1", [4, 4, 8]), ("O2", [2, 2, 12]):
        assert memory[256, level][[0, 2, 3]] * 1024 / count == pytest.approx(sizes, rel=0.02)
    activations = {level: memory[256, level][1] / memory[256, "float32"][1] for level in ("O1", "O2")}
    assert activations == {"O1": pytest.approx(0.9, abs=0.09), "O2": pytest.approx(0.5, abs=0.02)}
    assert memory[1, "O1"].sum() > memory[1, "float32"].sum()


def test_only_the_flag_shows_saturation(lesson):
    seen = lesson(6).variables
    assert seen["results"]["x + 5504"] == ["65504", "down", "65504", "down"]
    assert seen["results"]["x * 2"] == ["inf", "up", "65504", "up"]
    assert seen["results"]["x * 3 - x * 2"] == ["nan", "up", "0", "up"]
    assert list(seen["flags"].values()) == [False, True, True, False, False]


def test_a_values_only_check_passes_on_ruined_gradients(lesson):
    runs = dict(lesson(6).variables["runs"])  # those of examples/values_only_check.py
    assert runs["ascend910b", "ValuesOnlyScaler"] == runs["ascend910b", "GradScaler"]
    fooled = runs.pop(("ascend910a", "ValuesOnlyScaler"))
    assert np.diff(fooled.scales).min() == 0
    assert fooled.gradient_error > 0.9
    for run in runs.values():
        assert np.diff(run.scales).min() < 0
        assert run.gradient_error < 0.01
        assert run.accuracy > max(0.93, fooled.accuracy + 0.1)


def test_runs_differ_until_the_order_is_fixed(lesson):
    seen = lesson(7).variables
    assert (seen["late"], seen["early"]) == (1, 0)
    varying, (fixed,) = seen["errors"][False], seen["errors"][True]
    assert len(varying) > 10
    assert min(varying) < fixed < 1e-3
    assert 0 < seen["distances"]["float32"][-1] < 1e-6 < 1e-3 < seen["distances"]["float16"][-1]
    assert not seen["distances"]["float16, deterministic"].any()
    assert np.min(list(seen["accuracies"].values())) > 0.96


def test_an_op_an_optimizer_and_a_chip_of_ones_own(lesson):
    seen = lesson(8).variables
    x = np.array([300.0, -400, 200])
    size = np.sqrt(np.mean(x * x))
    expected = [*(x / size), *(1 / size - x * x.mean() / size**3)]
    assert seen["norms"]["composed, float64"] == pytest.approx(expected)
    assert seen["norms"]["RMSNorm, float16"] == pytest.approx(expected, rel=2**-11)
    assert not any(seen["norms"]["composed, float16"])
    assert seen["op_counts"][2] == seen["op_counts"][200] > 0
    assert all(param.tolist() == [0.5, 1, 1.5] for param in seen["params"])
    assert (seen["chips"]["gpu"][:2], seen["chips"]["toy"][:2]) == ((257, np.inf), (256, 65504))
    assert min(chip[2] for chip in seen["chips"].values()) > 0.95


def test_each_chip_adds_in_its_own_way(lesson):
    seen = lesson(9).variables
    assert seen["kept"] == {"gpu": 0, "v100": 0, "a100": 1, "h100": 1.5}
    wrong = np.array(list(seen["wrong"].values()))
    assert (np.diff(wrong, axis=0) > 0).all() and wrong.max() < 0.03
    assert [share > 0.6 for share in seen["inward"][4096]] == [False, False, True, True]
    whole = np.float32(1000.4)
    assert seen["shortened"] == {True: [whole, whole, 1000, 1000], False: [whole] * 4}
    assert not seen["distances"]["a100"].any()
    assert min(seen["distances"][chip][-1] for chip in ("v100", "h100")) > 1e-3
    assert min(seen["accuracies"].values()) > 0.96


def test_float8_follows_float32_only_with_scales(lesson):
    seen = lesson(10).variables
    assert seen["losses"]["gradient"] == [1, pytest.approx(0.026, abs=0.002)]
    full, bare, scaled = (np.transpose(scores) for scores in seen["runs"].values())
    assert scaled[0] == pytest.approx(full[0], rel=0.15)
    assert scaled[1, -1] > 0.96
    assert (bare[0, 2:] > 2 * full[0, 2:]).all()


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=lambda script: script.stem)
def test_the_names_that_a_page_cites_are_in_the_files_that_it_links(script):
    page = lesson_pages.page_of(script)
    paragraph = page.read_text(encoding="utf-8").split("**In the source.**")[1].split("\n\n")[0]
    source = "".join((page.parent / link).read_text("utf-8") for link in re.findall(r"]\((.+?)\)", paragraph))
    for name in re.findall(r"`[\w.]*?(\w+)`", paragraph):
        assert re.search(rf"(def|class) {name}\b|\b{name}:", source), name
