"""A regularised linear model for each group of features, added up and calibrated on patients that it did not see."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from lesionkit.errors import UserError
from lesionkit.files import digest
from scipy import optimize, special

_LOGIT_VARIANCE = 3.0  # What is expected of a group's logit before any data. Its features share it equally.
INNER_FOLDS = 5
_SHARED_GAIN_SD, _GROUP_GAIN_SD = 0.5, 0.3  # Of the gains' logarithms. A few patients move them little.


@dataclass(frozen=True)
class LinearModel:
    """Its features are the groups side by side, in the order in which they were given."""

    center: np.ndarray
    scale: np.ndarray
    weight: np.ndarray
    """(classes, features)."""
    bias: np.ndarray
    held_out: np.ndarray | None = None
    """The training cases' probabilities from the inner folds, with NaN for those that none could test."""

    def logits(self, features: np.ndarray) -> np.ndarray:
        """What is missing counts as the training mean."""
        return _standardised(features, self.center, self.scale) @ self.weight.T + self.bias


def fit_groups(
    groups: Sequence[np.ndarray], labels: np.ndarray, patients: Sequence[str], classes: int, seed: int
) -> LinearModel:
    """`groups` are (cases, features) each, with NaN for what is missing. `labels` run from 0 to `classes` − 1."""
    labels = np.asarray(labels, int)
    if len(np.unique(labels)) < classes:
        raise UserError(f"The training cases have {len(np.unique(labels))} of the {classes} classes. Add patients.")
    tables = [np.asarray(table, float) for table in groups]
    truth = np.eye(classes)[labels]
    models = [_fit_one(table, truth) for table in tables]
    unseen, tested = np.zeros((len(tables), *truth.shape)), np.zeros(len(truth), bool)
    folds = _inner_folds(labels, patients, seed)
    for held in (folds == fold for fold in np.unique(folds)):
        if truth[~held].any(axis=0).all():
            tested |= held
            for logits, table in zip(unseen, tables, strict=True):
                logits[held] = _fit_one(table[~held], truth[~held]).logits(table[held])
    gains, bias = _calibrate(unseen[:, tested], truth[tested], truth.mean(axis=0))
    held_out = special.softmax(np.tensordot(gains, unseen, 1) + bias, axis=1)
    held_out[~tested] = np.nan
    return LinearModel(
        np.concatenate([model.center for model in models]),
        np.concatenate([model.scale for model in models]),
        np.hstack([gain * model.weight for gain, model in zip(gains, models, strict=True)]),
        bias,
        held_out,
    )


def _standardised(features: np.ndarray, center: np.ndarray, scale: np.ndarray) -> np.ndarray:
    scores = (features - center) / scale
    scores[~np.isfinite(scores)] = 0
    return scores


def _fit_one(table: np.ndarray, truth: np.ndarray) -> LinearModel:
    """Logistic regression in which every class weighs the same. Its logits are 0 for the mean case."""
    known = np.isfinite(table)
    counts = np.maximum(known.sum(axis=0), 1)
    center = table.sum(axis=0, where=known) / counts
    spread = np.sqrt(np.square(table - center).sum(axis=0, where=known) / counts)
    varies = spread > 1e-6 * np.abs(center)
    # Scaled by its own small spread, a rare category would escape the penalty.
    spread[((table == 0) | (table == 1)).all(axis=0, where=known)] = 0.5
    scale = np.where(varies, spread, 1)
    scores = _standardised(table, center, scale) * varies
    classes, features = truth.shape[1], table.shape[1]
    balanced = truth / truth.mean(axis=0) / classes
    # The difference of two classes' logits has twice the variance of one.
    prior_sd = np.sqrt(_LOGIT_VARIANCE / 2 / max(varies.sum(), 1))
    design = np.column_stack([scores * prior_sd, np.ones(len(scores))])
    penalised = np.append(np.ones(features), 0)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(classes, -1)
        value, slope = _cross_entropy(design @ weights.T, balanced)
        return value + (penalised * weights**2).sum() / 2, (slope.T @ design + penalised * weights).ravel()

    found = optimize.minimize(loss, np.zeros(classes * (features + 1)), jac=True, method="L-BFGS-B", tol=1e-7).x
    return LinearModel(center, scale, found.reshape(classes, -1)[:, :-1] * prior_sd, np.zeros(classes))


def _cross_entropy(logits: np.ndarray, truth: np.ndarray) -> tuple[float, np.ndarray]:
    """The loss and its gradient. A row of `truth` adds up to the weight of its case."""
    logs = special.log_softmax(logits, axis=1)
    return -(truth * logs).sum(), truth.sum(axis=1, keepdims=True) * np.exp(logs) - truth


def _inner_folds(labels: np.ndarray, patients: Sequence[str], seed: int) -> np.ndarray:
    """Each case's fold. Patients are dealt in turn within their rarest class, whatever the order of the rows."""
    counts, rarest = np.bincount(labels), dict[str, tuple[int, int]]()
    for patient, label in zip(patients, labels, strict=True):
        rarest[patient] = min(rarest.get(patient, (counts[label], label)), (counts[label], label))
    order = sorted(rarest, key=lambda patient: (rarest[patient], digest(["inner", seed, patient])))
    folds = {patient: turn % INNER_FOLDS for turn, patient in enumerate(order)}
    return np.array([folds[patient] for patient in patients])


def _calibrate(logits: np.ndarray, truth: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A positive gain for each group's (cases, classes) `logits`, and the bias."""
    count = len(logits)
    precision = np.linalg.inv(_SHARED_GAIN_SD**2 + _GROUP_GAIN_SD**2 * np.eye(count))
    # One more case, of the prior's classes and with no evidence, settles the bias when few or none could be tested.
    logits, truth = np.pad(logits, ((0, 0), (0, 1), (0, 0))), np.vstack([truth, prior])
    truth *= prior / truth.mean(axis=0)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs, bias = flat[:count], flat[count:]
        scaled = np.exp(logs)[:, None, None] * logits
        value, slope = _cross_entropy(scaled.sum(axis=0) + bias, truth)
        gradient = np.append((scaled * slope).sum(axis=(1, 2)) + precision @ logs, slope.sum(axis=0))
        return value + logs @ precision @ logs / 2, gradient

    bounds = [(-10, 5)] * count + [(None, None)] * len(prior)
    found = optimize.minimize(loss, np.append(np.zeros(count), np.log(prior)), jac=True, bounds=bounds).x
    return np.exp(found[:count]), found[count:]
