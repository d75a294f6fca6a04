"""`compare_accuracy`: which ops it sets side by side, and what becomes of users' labels."""

import contextlib
import csv
import io
import zipfile
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import minitensor as paddle
from minitensor.amp import debugging
from minitensor.amp.debugging._pairing import pairs


def log(folder, ops):
    """A log of (name, value) pairs."""
    with contextlib.redirect_stdout(io.StringIO()) as text:
        for name, value in ops:
            debugging.check_numerics(paddle.full([1], value), name, "a, max=9", debugging.DebugMode.CHECK_ALL)
    folder.mkdir()
    (folder / "worker_gpu.1.log").write_text(text.getvalue(), "utf-8")
    return folder


def compared(first, second):
    debugging.compare_accuracy(first, second, table := first / "table.csv")
    with table.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


STEP = "matmul tanh matmul sum sum_grad matmul_grad"
CLIP = " square sum add" * 4


@pytest.mark.parametrize(
    ("first", "second", "common"),
    [
        ([STEP] * 30, [STEP.replace("sum ", "sum scale scale_grad ")] * 30, 6 * 30),
        ([STEP] * 30, [STEP.replace("tanh", "matmul_v2 tanh") + " scale"] * 20, 6 * 20),
        ([STEP + CLIP] * 9, [STEP] * 3 + [STEP + CLIP] * 6, 6 * 9 + 12 * 6),  # skipped steps clip nothing
        ([STEP] * 4, [STEP, "matmul tanh " * 40 + STEP, STEP, STEP], 6 * 4),  # an evaluation
        (["conv relu add"] * 30, ["conv scale relu scale add"] * 30, 3 * 30),
        (["a b c " + "d e " * 9] * 3, ["x b y " + "d e " * 9] * 3, 19 * 3),
    ],
)
def test_an_op_is_set_beside_that_of_the_same_step(tmp_path, first, second, common):
    runs = [[(op, -i) for i, step in enumerate(run) for op in step.split()] for run in (first, second)]
    rows = compared(log(tmp_path / "a", runs[0]), log(tmp_path / "b", runs[1]))
    assert len(rows) == common and all(row["first max"] == row["second max"] for row in rows)


@given(*[st.lists(st.tuples(st.sampled_from(["a", "b", "a_grad"]), st.integers(1, 2)), max_size=60)] * 2)
def test_pairs_are_alike_and_in_order(first, second):
    found = list(pairs(first, second))
    assert all(first[i] == second[j] for i, j in found)
    assert all(list(places) == sorted(set(places)) for places in zip(*found, strict=True))
    assert list(pairs(first, first)) == [(i, i) for i in range(len(first))]


@pytest.mark.parametrize("step", ["a x b c_grad", "a x b c", "x y z", "c b a"])
def test_the_work_of_pairing_is_linear(step):
    class Counted(list):
        def __getitem__(self, i):
            looks[-1] += 1
            return super().__getitem__(i)

    looks = []
    for steps in 100, 1000:
        looks.append(0)
        list(pairs(*(Counted([(op, 1) for op in ops.split()] * steps) for ops in ("a b c_grad", step))))
    assert looks[1] < 11 * looks[0]


FORMULAS = ["=1+1", "+1", "-1", "@SUM(1,2)", "\t=1", " =1"]
OTHERS = ["{=1+1}", "<r>a</r>", "http://a.example", 'a, "b"]', "numel=3", "损失"]


def test_labels_stay_text_in_csv(tmp_path):
    run = log(tmp_path / "a", [(label, -1) for label in FORMULAS + OTHERS])
    rows = compared(run, run)
    assert [row["op"] for row in rows] == [f"'{label}" for label in FORMULAS] + OTHERS
    assert {(row["numel"], row["first max"]) for row in rows} == {("1", "-1.0")}


def test_labels_stay_text_in_a_workbook(tmp_path):
    pytest.importorskip("xlsxwriter")
    run = log(tmp_path / "a", [(label, -1) for label in FORMULAS + OTHERS])
    debugging.compare_accuracy(run, run, tmp_path / "table.xlsx")
    with zipfile.ZipFile(tmp_path / "table.xlsx") as book:
        sheet, strings = book.read("xl/worksheets/sheet1.xml"), book.read("xl/sharedStrings.xml")
    assert b"<f" not in sheet and b"hyperlink" not in sheet
    assert {"".join(each.itertext()) for each in ElementTree.fromstring(strings)} >= {*FORMULAS, *OTHERS}


def test_a_line_that_is_cut_short_is_left_out(tmp_path):
    whole, cut = (log(tmp_path / name, [("exp", 1), ("log", 1e9)]) for name in "ab")
    (cut / "worker_gpu.1.log").write_bytes((whole / "worker_gpu.1.log").read_bytes()[:-20])
    with pytest.warns(UserWarning, match=r"line 2 of .*worker_gpu\.1\.log"):
        assert [row["op"] for row in compared(whole, cut)] == ["exp"]


def test_an_empty_table_is_not_taken_for_agreement(tmp_path):
    with pytest.warns(UserWarning, match="nothing was compared"):
        assert not compared(log(tmp_path / "a", [("exp", 1)]), log(tmp_path / "b", []))
