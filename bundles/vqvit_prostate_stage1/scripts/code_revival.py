"""Keeping the codebooks alive. Without this, stage 1 collapses to a handful of codes."""

import torch
import torch.distributed as dist
from ignite.engine import Events
from lesionkit.learners.gradient.trainer import FastTrainer
from scripts.paired_vqvae import VqVae
from torch import Tensor


class ReviveCodes:
    """Redraw rare codes from encoder outputs. When training `from_scratch`, draw all of them after the first update.

    A code is rare under `rare_share` of an even share of use. Redrawing happens `every` so many updates, more often
    in a short run, and stops at `until` of the run so that the decoder can settle.
    """

    def __init__(self, from_scratch: bool = True, every: int = 20, until: float = 0.8, rare_share: float = 0.2) -> None:
        self.from_scratch = from_scratch
        self.every, self.until, self.rare_share = every, until, rare_share

    def attach(self, trainer: FastTrainer) -> None:
        self.autoencoders = [module for module in trainer.network.modules() if isinstance(module, VqVae)]
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, trainer: FastTrainer) -> None:
        update, every = trainer.state.iteration, max(1, min(self.every, trainer.updates // 20))
        first = update == 1 and self.from_scratch
        if first or (update % every == 0 and update <= self.until * trainer.updates):
            for autoencoder in self.autoencoders:
                if trainer.data_parallel:  # Every rank must make the same change.
                    dist.all_reduce(autoencoder.uses)
                    dist.broadcast(autoencoder.recent, src=0)
                self.redraw(autoencoder, everything=first)

    @torch.no_grad()
    def redraw(self, autoencoder: VqVae, everything: bool = False) -> None:
        rare = (autoencoder.uses < self.rare_share * autoencoder.uses.mean()) | everything
        codebook = autoencoder.encoder.quantizer.codebook
        codebook.copy_(torch.where(rare[:, None], autoencoder.recent, codebook))
        autoencoder.uses.zero_()

    def state_dict(self) -> list[Tensor]:
        return [autoencoder.uses for autoencoder in self.autoencoders]

    def load_state_dict(self, state: list[Tensor]) -> None:
        for autoencoder, uses in zip(self.autoencoders, state, strict=True):
            autoencoder.uses.copy_(uses)
