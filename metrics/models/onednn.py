"""Runs a model's linear layers, which are nearly all of its work, at the processor's full speed.

Torch hands float32 products to Intel's MKL. On AMD's processors that can be half as fast as oneDNN,
the other library that torch ships, but on those without AVX-512 it is the faster of the two.
"""

from functools import partial

import torch
from torch import Tensor, nn
from torch.backends import cpu


def speed_up_linear_layers(model: nn.Module) -> None:
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    if not (has_both and "AMD" in _processor() and cpu.get_cpu_capability() == "AVX512"):
        return
    for layer in model.modules():
        if type(layer) is nn.Linear and layer.weight.is_cpu and layer.weight.dtype == torch.float32:
            layer.forward = partial(_linear, layer)


def _processor() -> str:
    if not hasattr(torch.cpu, "get_capabilities"):  # in older versions
        return ""
    return torch.cpu.get_capabilities().get("cpu_name", "")


def _linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    return nn.functional.linear(inputs.to_mkldnn(), layer.weight, layer.bias).to_dense()
