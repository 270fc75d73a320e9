"""Calibration, folded into the network's last layer so that every interface gives the same probabilities."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from lesionkit.spec.record import Calibration
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from torch import nn

PATIENTS_FOR_TEMPERATURE = 10
TEMPERATURE_RANGE = (0.1, 10.0)


def fit_temperature(logits: np.ndarray, labels: np.ndarray, shift: np.ndarray) -> float:
    """The T that minimises the log loss of `logits / T + shift`.

    Targets are Platt's, (n + 1) / (n + 2) for a class of n cases. With hard ones, a validation set that happens to be
    separable would drive T to zero, and every probability to 0 or 1.
    """
    classes = logits.shape[1]
    doubt = 1 / (np.bincount(labels, minlength=classes)[labels, None] + 2)
    targets = np.where(np.eye(classes, dtype=bool)[labels], 1 - doubt, doubt / (classes - 1))

    def loss(log_temperature: float) -> float:
        return -(targets * log_softmax(logits / np.exp(log_temperature) + shift, axis=1)).sum()

    return float(np.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURE_RANGE), method="bounded").x))


def calibrate(
    head: nn.Linear,
    logits: np.ndarray,
    labels: np.ndarray,
    class_weights: Sequence[float],
    validation_patients: Mapping[str, int],
) -> Calibration:
    """Take the class weights' skew out of `head`, and scale it by a temperature if there are patients enough."""
    shift = -np.log(class_weights)
    shift -= shift.mean()
    enough = min(validation_patients.values()) >= PATIENTS_FOR_TEMPERATURE
    temperature = fit_temperature(logits, labels, shift) if enough else 1.0
    with torch.no_grad():
        head.weight.div_(temperature)
        head.bias.div_(temperature).add_(torch.from_numpy(shift).to(head.bias))
    return Calibration(temperature, enough, shift.tolist())


def decide(probabilities: np.ndarray, operating_point: Sequence[float]) -> np.ndarray:
    """Class numbers. Dividing by the prior keeps a rare class from being outvoted by its rarity."""
    return (probabilities / np.asarray(operating_point)).argmax(axis=-1)
