import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow
KERNELS = """
import sys
sys.modules[__name__ := "saiten.example"] = sys.modules["__main__"]
from saiten.infra.jit import inlined, kernel

@inlined
def double(number):
    return 2 * number

@kernel
def total(count):
    return sum([double(number) for number in range(count)]) + hash(count)

print(total(4), total.stats.cache_hits.total() if total.stats.cache_path else None)
"""


def run(folder, **env):
    (folder / "kernels.py").exists() or (folder / "kernels.py").write_text(KERNELS)
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | env
    command = [sys.executable, folder / "kernels.py"]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_a_later_process_loads_the_kernel_that_an_earlier_one_compiled(tmp_path):
    assert [run(tmp_path).stdout for _ in range(2)] == ["16 0\n", "16 1\n"]


def test_kernels_work_where_neither_the_install_nor_the_home_can_be_written(tmp_path):
    (blocked := tmp_path / "__pycache__").touch()  # permissions would not stop root
    done = run(tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert done.stdout == "16 None\n", done.stderr
    assert "set NUMBA_CACHE_DIR" in done.stderr
