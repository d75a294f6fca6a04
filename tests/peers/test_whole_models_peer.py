"""A module or an optimizer saved whole by real torch works the same in the stand-in, and the reverse."""

import importlib.util

import pytest
from test_torch_tensor_peer import HERE, OURS, REAL, assert_same, printed

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs real torch")

LISTING = [*OURS, "--safe-globals", "__main__"]


@pytest.mark.parametrize(("writer", "reader"), [(LISTING, REAL), (REAL, LISTING)], ids=["ours", "real"])
def test_each_uses_what_the_other_saved(writer, reader, tmp_path):
    written = printed(*writer, HERE / "torch_whole_models.py", "write", tmp_path)
    read = printed(*reader, HERE / "torch_whole_models.py", "read", tmp_path)
    assert written["Net() | x(3, 2, 4)"] and sum(map(bool, written.values())) > 150
    assert {case: error for case, error in read.items() if isinstance(error, str)} == {}
    for case, expected in written.items():
        assert_same(read[case], expected, case, 1e-4)


def test_layers_are_saved_under_the_names_that_weights_only_looks_for():
    classes = "[name for name, it in torch._file_names._own().items() if isinstance(it, type)]"
    names = printed(*OURS, "-c", f"import json, torch; print(json.dumps({classes}))")
    modules = "[pkgutil.resolve_name(it).__module__ for it in sys.argv[1:]]"
    found = printed(*REAL, "-c", f"import json, pkgutil, sys; print(json.dumps({modules}))", *names)
    assert found == [name.rpartition(".")[0] for name in names]
