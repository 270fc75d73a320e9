"""Stage 1's stable names, and which of its models predicts."""

import logging
from pathlib import Path

from lesionkit.models import TrainedModel, find_model

logger = logging.getLogger(__name__)
NAMES = {"vq_vae": "scripts.paired_vqvae.PairedVqVae"}


def one_model(model_dir: str | Path, members: str, bundle: str) -> TrainedModel:
    """Each fold has a codebook of its own, so folds cannot be averaged."""
    model = find_model(model_dir, members, bundle)
    if len(model.folders) > 1:
        logger.info("Codes of different folds cannot be combined. For another fold, give its folder as --model_dir.")
    return model.first_member()
