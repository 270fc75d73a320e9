"""Getting a network with outside weights ready to be tuned on a small cohort."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from lesionkit.compute.evaluator import to_numpy
from lesionkit.compute.loader import CropLoader
from lesionkit.learners.features.ridge import fit_groups
from lesionkit.learners.learner import Assignment
from lesionkit.networks.fusion import image_network
from lesionkit.networks.head import find_head, recording_inputs
from torch import nn
from torch.optim.swa_utils import update_bn

logger = logging.getLogger(__name__)


def refit_batch_norms(network: nn.Module, loader: CropLoader) -> None:
    """Their statistics are those of other images. The head must be fitted to what training will give it."""
    update_bn((images for batch in loader for images in batch.images), image_network(network))


def fit_head(network: nn.Module, assignment: Assignment, class_weights: Sequence[float]) -> None:
    """By ridge regression on the frozen encoder's features. A random head's gradients would wreck them."""
    head = find_head(image_network(network), assignment.train[0]["image"])
    if head is None or head.bias is None:
        return
    logger.info("Fitting the head to the frozen features of the %d training cases.", len(assignment.train))
    evaluator = assignment.evaluator(network, assignment.train)
    with recording_inputs(head) as features:
        batches = evaluator.for_each_batch(lambda out: (out["label"], out["cases"]))
    labels = to_numpy([labels for labels, _ in batches]).astype(int)
    patients = [case.patient_id for _, cases in batches for case in cases]
    model = fit_groups([to_numpy(features)], labels, patients, head.out_features, assignment.seed)
    weight = model.weight / model.scale
    # A weighted loss wants logits that are skewed by its weights.
    bias = model.bias - weight @ model.center + np.log(class_weights)
    head.load_state_dict({"weight": torch.from_numpy(weight), "bias": torch.from_numpy(bias)})
