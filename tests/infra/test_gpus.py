import os

import pytest

from saiten.infra.gpus import usable_gpus, visible_gpus
from support.stack import pretend_gpus


@pytest.fixture(autouse=True)
def two_gpus(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", pretend_gpus(tmp_path / "bin", 2)["PATH"])


@pytest.mark.parametrize(
    ("chosen", "visible"),
    [
        *((chosen, []) for chosen in ("", "-1", "none", "NoDevFiles", "2", "GPU-", "0,0", "-1,0")),
        ("1,0", ["1", "0"]),
        ("0,-1,1", ["0"]),
        ("1, 7", ["1"]),
        ("GPU-1a", ["GPU-1a"]),
        ("MIG-9f", ["MIG-9f"]),
    ],
)
def test_cuda_visible_devices_is_read_as_cuda_reads_it(chosen, visible, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert visible_gpus() == visible


def test_a_gpu_that_torch_cannot_use_is_left_out_with_the_reason(tmp_path, monkeypatch, caplog):
    (tmp_path / "torch.py").write_text(
        "import os\n"
        "from unittest.mock import Mock as ones\n"
        "if os.environ['CUDA_VISIBLE_DEVICES'] == '0':\n"
        "    raise RuntimeError('no kernel image is available')\n"
        "ones = ones()\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    assert usable_gpus() == ["1"]
    assert "GPU 0 is left out" in caplog.text and "no kernel image" in caplog.text
