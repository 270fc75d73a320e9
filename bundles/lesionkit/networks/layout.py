"""A guard against loading weights into a network of another size.

`monai.bundle.load` copies the tensors that fit and silently leaves the rest random. The `layout` buffer always fits,
so it is always copied, and can then be checked.
"""

import zlib
from typing import Any

import torch
from torch import nn


def guard_layout(network: nn.Module, settings: object = None) -> None:
    """`settings` holds what changes the network's answer without changing the shape of a parameter."""
    if not hasattr(network, "layout"):
        shapes = [(name, tuple(value.shape)) for name, value in network.named_parameters()]
        network.register_buffer("layout", torch.tensor(zlib.crc32(repr([shapes, settings]).encode())))
        network.register_load_state_dict_pre_hook(_check_layout)
        network.own_layout = int(network.layout)  # type: ignore[arg-type, assignment]


def _check_layout(network: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    own = torch.tensor(network.own_layout)
    given, state[prefix + "layout"] = state.get(prefix + "layout", own), own
    if abs(int(given) - int(own)) > 1e-6 * int(own) + 1:  # Averaging over hospitals, in float32, rounds it.
        raise ValueError(
            "These weights were trained with another network or other sizes. "
            'Give monai.bundle.load the argument workflow_type="inference", which builds the network that was trained.'
        )
