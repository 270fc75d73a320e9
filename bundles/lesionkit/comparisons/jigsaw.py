"""JiGen's puzzle (Carlucci et al. 2019), as pretraining: name the order in which a crop's 3 × 3 tiles were put."""

from collections.abc import Callable

import numpy as np
import torch
from lesionkit.learners.gradient.objectives import Predict
from torch import Tensor

ORDERS = 31  # The crop as it is, and 30 shuffles.


def order_names() -> list[str]:
    """What stands in for the classes while the puzzle is learnt."""
    return [f"order {number}" for number in range(ORDERS)]


def distinct_orders() -> np.ndarray:
    """(31, 9). Each order is the one, of a seeded sample, that differs most from all before it."""
    candidates = np.random.RandomState(0).rand(5000, 9).argsort(axis=1)
    orders = np.arange(9)[None]
    while len(orders) < ORDERS:
        orders = np.vstack([orders, candidates[(candidates[:, None] != orders).sum(axis=2).min(axis=1).argmax()]])
    return orders


def shuffle_tiles(images: Tensor, orders: Tensor) -> Tensor:
    """Tile n of each crop becomes the one that `orders` (batch, 9) names. A rim too thin for a tile stays."""
    width, height = images.shape[2] // 3, images.shape[3] // 3
    board = np.s_[:, :, : 3 * width, : 3 * height]
    tiles = images[board].unflatten(3, (3, height)).unflatten(2, (3, width)).transpose(3, 4).flatten(2, 3)
    moved = tiles.gather(2, orders[:, None, :, None, None, None].expand_as(tiles))
    result = images.clone()
    result[board] = moved.unflatten(2, (3, 3)).transpose(3, 4).flatten(4, 5).flatten(2, 3)
    return result


class JigsawObjective:
    capturable = True

    def __init__(self, device: torch.device) -> None:
        self.orders = torch.from_numpy(distinct_orders()).to(device)

    def __call__(
        self, predict: Predict, loss_function: Callable[..., Tensor], images: list[Tensor], labels: Tensor
    ) -> Tensor:
        chosen = torch.randint_like(labels, ORDERS)
        return loss_function(predict([shuffle_tiles(images[0], self.orders[chosen])]).float(), chosen)
