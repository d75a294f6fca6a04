"""Whatever is in the kernel cache, the result is right."""

import os
import subprocess
import sys

import pytest

JOB = """
import sys
import minitensor as paddle
from minitensor import kernels

if sys.argv[1:]:
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))  # a disk that fills up
kernels._WARM = 0
print([paddle.full([2048], 1.5).astype(dtype)[0].item() for dtype in ("float16", "bfloat16")])
print(len(kernels.convert._copy.stats.cache_misses))
"""


def compiled_afresh(folder, *arguments):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder), "MINITENSOR_KERNELS": "numba"}
    done = subprocess.run([sys.executable, "-B", "-c", JOB, *arguments], env=environment, capture_output=True)
    values, misses = done.stdout.decode().splitlines() or (done.stderr, None)
    assert values == "[1.5, 1.5]"
    return int(misses)


@pytest.mark.skipif(os.name == "nt", reason="it limits the size of files")
def test_a_damaged_cache_costs_only_a_recompile(tmp_path):
    assert compiled_afresh(tmp_path, "full") == 2
    assert compiled_afresh(tmp_path) == 2  # what that left is cut short
    assert compiled_afresh(tmp_path) == 0
    first, second = sorted(tmp_path.rglob("_copy*"))
    a, b = first.read_bytes(), second.read_bytes()

    first.write_bytes(b), second.write_bytes(a)
    assert compiled_afresh(tmp_path) == 2

    first.write_bytes(a[:5000] + bytes([a[5000] ^ 1]) + a[5001:]), second.unlink(), second.mkdir()
    assert compiled_afresh(tmp_path) == 2
