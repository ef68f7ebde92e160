"""Finds GPUs without importing torch, and tries them with it. Run as a program, it tries one."""

import logging
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

TRUST_VARIABLE = "SAITEN_TRUST_GPUS"


def visible_gpus() -> list[str]:
    """The GPUs that CUDA would show this process, each as a value for `CUDA_VISIBLE_DEVICES`."""
    if (program := shutil.which("nvidia-smi")) is None:
        return []
    query = [program, "--query-gpu=uuid", "--format=csv,noheader"]
    listing = subprocess.run(query, capture_output=True, text=True, check=False)
    present = listing.stdout.split() if listing.returncode == 0 else []
    if not present or (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return present
    gpus = []
    for name in map(str.strip, chosen.split(",")):
        if not _names_a_gpu(name, present):
            break  # CUDA ignores an entry such as -1, none or NoDevFiles, and all after it
        gpus.append(name)
    return gpus if len(set(gpus)) == len(gpus) else []


def usable_gpus() -> list[str]:
    """The visible GPUs on which torch can compute, if it is installed. This takes seconds."""
    gpus = visible_gpus()
    if not gpus or os.environ.get(TRUST_VARIABLE) or find_spec("torch") is None:
        return gpus
    trials = {
        gpu: subprocess.Popen(
            [sys.executable, "-P", __file__],
            env={**os.environ, "CUDA_VISIBLE_DEVICES": gpu},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        for gpu in gpus
    }
    for gpu, trial in trials.items():
        errors = [line for line in trial.communicate()[1].splitlines() if "Error" in line]
        if trial.returncode:
            logging.getLogger("saiten").warning(
                f"GPU {gpu} is left out, as torch cannot use it ({''.join(errors[-1:])}). Install "
                f"a build that can, or set {TRUST_VARIABLE}=1 for metrics that do without torch."
            )
    return [gpu for gpu, trial in trials.items() if not trial.returncode]


def torch_failure() -> str | None:
    """Why torch cannot compute on this process's GPU, or None if it can.

    `torch.cuda.is_available` is also true of a card that this build has no kernels for.
    """
    import torch

    try:
        torch.ones(1, device="cuda").add(1).item()
    except (RuntimeError, AssertionError) as error:  # the second, from a build without CUDA
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return None


def _names_a_gpu(name: str, present: list[str]) -> bool:
    """By its index, by the start of its UUID, or as a MIG instance."""
    if name.isdecimal():
        return int(name) < len(present)
    matches = [uuid for uuid in present if name.startswith("GPU-") and uuid.startswith(name)]
    return len(matches) == 1 or name.startswith("MIG-")


if __name__ == "__main__":
    sys.exit(torch_failure())
