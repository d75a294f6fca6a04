"""The pins under which .ci/run tests the oldest versions."""

import pytest

from lowest_versions import pins

PYPROJECT = """
[project]
dependencies = ["numpy>=2.3", "ml_dtypes != 0.7.0, >= 0.5.3"]
[project.optional-dependencies]
one = ["tqdm", "pillow[xmp]>=9.2", "tokenizers<1", "mpich; python_version >= '3.11'"]
two = ["pillow>=9.2"]
"""


def test_each_lower_bound_becomes_one_pin():
    assert pins(PYPROJECT) == ["ml_dtypes==0.5.3", "numpy==2.3", "pillow==9.2"]


def test_a_dependency_must_have_one():
    with pytest.raises(ValueError, match="give 'numpy<3' a lower bound"):
        pins(PYPROJECT.replace("numpy>=2.3", "numpy<3"))
