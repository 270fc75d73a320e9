"""Logistic regression on PyRadiomics' features, tuned inside each training split."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedGroupKFold

_FEATURE_SETS = ("original_(?:shape|firstorder)", "original_", ".")
_KEPT = (10, None)  # By an F-test.
_LOGIT_VARIANCES = (0.3, 1.0, 3.0, 10.0)  # Over the number of features, this is scikit-learn's C.
_INNER_FOLDS = 5

Choice = tuple[str, int | None, float]


def tuned_predictions(
    features: pd.DataFrame, covariates: pd.DataFrame, cases: pd.DataFrame, classes: Sequence[str], seed: int
) -> pd.DataFrame:
    """Out of fold. All three are indexed by case_id, and `cases` has patient_id, label and the fold that tests it."""
    features, covariates = features.loc[cases.index], covariates.loc[cases.index]
    truth, patients = (cases["label"] == classes[1]).to_numpy(), cases["patient_id"].to_numpy()
    probabilities = np.zeros(len(cases))
    for fold in cases["fold"].unique():
        test, train = np.flatnonzero(cases["fold"] == fold), np.flatnonzero(cases["fold"] != fold)
        # Log loss is steadier than AUC, and keeps the folds' probabilities on one scale, which pooling needs.
        losses: dict[Choice, float] = defaultdict(float)
        inner = StratifiedGroupKFold(_INNER_FOLDS, shuffle=True, random_state=seed)
        for fitted, held in inner.split(train, truth[train], patients[train]):
            for choice, guess in _candidates(features, covariates, truth, train[fitted], train[held]):
                losses[choice] += log_loss(truth[train[held]], guess, labels=[False, True], normalize=False)
        best = min(losses, key=losses.__getitem__)
        probabilities[test] = dict(_candidates(features, covariates, truth, train, test))[best]
    return cases.reset_index().assign(
        prediction=np.where(probabilities > truth.mean(), classes[1], classes[0]),
        **{f"p_{classes[0]}": 1 - probabilities, f"p_{classes[1]}": probabilities},
    )


def _candidates(
    features: pd.DataFrame, covariates: pd.DataFrame, truth: np.ndarray, train: np.ndarray, test: np.ndarray
) -> Iterator[tuple[Choice, np.ndarray]]:
    """The covariates have a penalty of their own, so that hundreds of features do not drown them."""
    clinical = _standardised(covariates, train)
    for pattern in _FEATURE_SETS:
        scores = _standardised(features.filter(regex=pattern), train)
        ranked = np.argsort(-f_classif(scores[train], truth[train])[0])
        for kept in _KEPT:
            groups = (scores[:, ranked[:kept]], clinical)
            design = np.hstack([group / np.sqrt(group.shape[1]) for group in groups if group.size])
            model = LogisticRegression(max_iter=1000, warm_start=True)
            for variance in _LOGIT_VARIANCES:
                model.set_params(C=variance).fit(design[train], truth[train])
                yield (pattern, kept, variance), model.predict_proba(design[test])[:, 1]


def _standardised(table: pd.DataFrame, train: np.ndarray) -> np.ndarray:
    """Without the columns that do not vary. What is missing counts as the mean."""
    values = table.to_numpy(float)
    center, spread = np.nanmean(values[train], axis=0), np.nanstd(values[train], axis=0)
    varies = spread > 1e-6 * np.abs(center)
    return np.nan_to_num((values[:, varies] - center[varies]) / spread[varies])
