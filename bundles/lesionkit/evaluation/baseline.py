"""Plain models to beat: on a small cohort, a network that does no better has learnt little."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from lesionkit.cohort.case import Case
from lesionkit.imaging.facts import Facts
from lesionkit.learners.calibration import decide
from lesionkit.networks.fusion import CovariateEncoder
from lesionkit.spec.declaration import Declaration
from lesionkit.spec.record import PlainModel
from scipy.special import softmax

BASELINE, COVARIATES = "baseline", "covariates"


def _inputs(cases: Sequence[Case], facts: Mapping[str, Facts], declaration: Declaration) -> dict[str, np.ndarray]:
    """What each plain model reads, with NaN for what is not known, such as the size of a point."""
    known = [facts[case.case_id] for case in cases]
    sizes = np.array([[one["extent_mm"], one["volume_ml"]] for one in known], dtype=float)
    found = {BASELINE: np.hstack([np.log(sizes), [one["means"] for one in known]])}
    if declaration.covariates:
        # All the cohort's categories, so that the folds of a pack read the same columns.
        encoder = CovariateEncoder([range(len(one.levels)) or None for one in declaration.covariates])
        values = torch.tensor([declaration.values(case.cells) for case in cases])
        found[COVARIATES] = encoder.unscaled(values).double().numpy()
    return found


def fit_comparators(
    training: Sequence[Case], facts: Mapping[str, Facts], declaration: Declaration
) -> dict[str, list[PlainModel]]:
    """Logistic regressions: on the lesion's size and its mean in each sequence, and on any covariates alone."""
    if not declaration.classes:
        return {}
    labels = np.array([declaration.classes.index(case.label or "") for case in training])
    return {name: [_fitted(inputs, labels)] for name, inputs in _inputs(training, facts, declaration).items()}


def _fitted(inputs: np.ndarray, labels: np.ndarray) -> PlainModel:
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    known = np.where(np.isfinite(inputs), inputs, np.nan)
    scaler, regression = StandardScaler(), LogisticRegression(max_iter=1000)
    make_pipeline(SimpleImputer(keep_empty_features=True), scaler, regression).fit(known, labels)
    weight, bias = regression.coef_ / scaler.scale_, regression.intercept_
    if len(bias) == 1:  # With two classes, scikit-learn leaves out the first.
        weight, bias = np.vstack([np.zeros_like(weight), weight]), np.r_[0, bias]
    return PlainModel(
        scaler.mean_.tolist(), weight.tolist(), bias.tolist(), (np.bincount(labels) / len(labels)).tolist()
    )


def comparator_predictions(
    comparators: Mapping[str, Sequence[PlainModel]],
    cases: Sequence[Case],
    facts: Mapping[str, Facts],
    declaration: Declaration,
) -> dict[str, pd.DataFrame]:
    """A table for each. The members of an ensemble are averaged, as the networks are."""
    if not comparators:
        return {}
    classes, inputs, tables = declaration.classes, _inputs(cases, facts, declaration), {}
    for name, members in comparators.items():
        probabilities = np.mean([_probabilities(member, inputs[name]) for member in members], axis=0)
        table = pd.DataFrame([{"case_id": c.case_id, "patient_id": c.patient_id, "label": c.label} for c in cases])
        prior = np.mean([member.prior for member in members], axis=0)
        table["prediction"] = np.array(classes)[decide(probabilities, prior)]
        table[[f"p_{one}" for one in classes]] = probabilities
        tables[name] = table
    return tables


def _probabilities(model: PlainModel, inputs: np.ndarray) -> np.ndarray:
    centred = np.nan_to_num(inputs - model.center, posinf=0, neginf=0)
    # No matrix product, whose rounding depends on the row: cases with the same inputs must tie.
    return softmax((centred[:, None] * np.array(model.weight)).sum(axis=2) + model.bias, axis=1)
