"""The tool for the public recordings, on made-up ones whose results come from exact fractions."""

import ml_dtypes
import numpy as np
import pytest

import check_recordings
import exact_units


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    for chip, name in check_recordings.SETS:
        dtype = check_recordings.FORMATS[name]
        numbers = exact_units.CHIPS.get((chip.lower(), dtype)) or exact_units.FLOAT8_CHIPS[chip.lower()]
        a, b = rng.normal(size=(2, 5, 32)).astype("float16").astype(dtype).astype("float32")
        least = ml_dtypes.finfo(dtype).minexp
        d = np.float32(
            [[exact_units.dot(*pair, least, *numbers)] for pair in zip(a.tolist(), b.tolist(), strict=True)]
        )
        (place := tmp_path / "model_validation" / chip / name).mkdir(parents=True)
        for letter, values in zip("abcd", (a, b, 0 * d, d), strict=True):
            kind, spec = (name, "08x") if letter in "ab" else ("fp32", "032b")
            lines = (" ".join(format(bits, spec) for bits in row) for row in values.view("uint32"))
            (place / f"{letter}_{chip}_{kind}.txt").write_text("\n".join(lines))
    return tmp_path


def test_one_wrong_bit_fails_it(folder, capsys):
    assert check_recordings.main([str(folder)]) == 0
    assert "14 of 14 sets" in capsys.readouterr().out
    path = folder / "model_validation/A100/bf16/d_A100_fp32.txt"
    path.write_text(path.read_text()[:-1] + "10"[int(path.read_text()[-1])])
    assert check_recordings.main([str(folder / "model_validation")]) == 1
    assert "13 of 14 sets" in capsys.readouterr().out


@pytest.mark.parametrize(("text", "words"), [(None, "No such file"), ("", "empty"), ("0.5", "no table")])
def test_a_missing_or_damaged_set_is_an_error(folder, text, words, capsys):
    path = folder / "model_validation/H100/E5M2/a_H100_E5M2.txt"
    path.unlink() if text is None else path.write_text(text)
    with pytest.raises(SystemExit):
        check_recordings.main([str(folder)])
    assert words in capsys.readouterr().err
