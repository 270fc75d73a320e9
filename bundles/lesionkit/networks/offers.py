"""What a network can do beyond `forward`. It says so by inheriting from these.

Two more are class attributes, as they also apply to parts that are no networks: `capturable` allows a CUDA graph, and
`worth_compiling` marks a block.
"""

from collections.abc import Callable

from torch import Tensor, nn

Readout = Callable[[Tensor], Tensor]
"""What still happens to a network's logits before they are the answer."""


class Classifier(nn.Module):
    """An encoder, and a `head` that is a `Linear` or ends in one. Any other network is run once to find its head."""

    def forward_features(self, image: Tensor) -> Tensor:
        raise NotImplementedError


class TakesPaddedBatches:
    """`forward(image, sides)` takes crops that are padded at their far ends, with their own sizes as (batch, 3)."""


class MapsAttention:
    def attention(self, image: Tensor, readout: Readout) -> Tensor:
        """(batch, maps, x, y, z), over its tokens: one map, or one for each sequence."""
        raise NotImplementedError


class HasPositionTable:
    def position_table(self) -> Tensor:
        """(positions, width)."""
        raise NotImplementedError
