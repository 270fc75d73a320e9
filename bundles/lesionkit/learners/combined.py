"""Choosing between a `features` model and a trained network, inside one training split."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from lesionkit.cohort.patients import look_up
from lesionkit.compute.evaluator import to_numpy
from lesionkit.learners.features.learner import FeatureLearner
from lesionkit.learners.features.remembering import Remembering
from lesionkit.learners.learner import Assignment, Fitted
from lesionkit.models import find_model
from lesionkit.networks.combined import CombinedNetwork
from lesionkit.networks.feature_network import FeatureNetwork
from lesionkit.spec.record import ModelRecord
from scipy import stats

_SHARES = (0.5, 1.0)
SIGNIFICANCE_LEVEL = 0.025


def share_of_network(features: np.ndarray, network: np.ndarray, truth: np.ndarray, patients: Sequence[str]) -> float:
    """From both models' probabilities for cases that neither was fitted to. `truth` is one-hot.

    A few validation patients would often favour the worse model by luck, so the network gets a share only if that
    lowers their Brier score by more than luck explains.
    """

    def errors(share: float) -> np.ndarray:
        squared = np.square((1 - share) * features + share * network - truth).sum(axis=1)
        return pd.Series(squared).groupby(np.asarray(patients)).mean().to_numpy()

    proven = [
        one
        for one in _SHARES
        if stats.ttest_rel(errors(one), errors(0), alternative="less").pvalue < SIGNIFICANCE_LEVEL
    ]
    return min(proven, key=lambda share: errors(share).mean(), default=0.0)


class _RememberingCombined(Remembering, CombinedNetwork):
    pass


class CombiningLearner(FeatureLearner):
    """Fits `features`, and joins it to the network of the same part in `networks`, with that part's share."""

    name = "combined"

    def __init__(self, features: FeatureLearner, networks: Path, shares: Mapping[str, float], margin: int) -> None:
        super().__init__(features.source, features.cache_dir, features.device, {})
        self.encoder, self.networks, self.shares, self.margin = features.encoder, networks, shares, margin

    def network(self, arguments: Mapping[str, Any], part: str) -> FeatureNetwork:
        trained = find_model(self.networks / part, "single").network()
        own = {"trained": trained, "share": self.shares[part], "margin": self.margin}
        return _RememberingCombined(self.cache_dir, **own, **arguments)

    def fit(self, assignment: Assignment) -> Fitted:
        fitted, trained = super().fit(assignment), find_model(self.networks / assignment.part, "single").record
        own = {"trained": trained.network, "share": self.shares[assignment.part], "margin": self.margin}
        training = replace(
            fitted.training,
            seconds=fitted.training.seconds + trained.training.seconds,
            parameters=fitted.training.parameters + trained.training.parameters,
        )
        held_out = self._held_out(fitted, assignment, trained)
        return replace(fitted, spec=fitted.spec | own | {"_name_": "combined"}, training=training, held_out=held_out)

    def _held_out(self, fitted: Fitted, assignment: Assignment, trained: ModelRecord) -> Mapping[str, np.ndarray]:
        """Only the network's validation cases have an answer from both models that neither was fitted to."""
        share, own = self.shares[assignment.part], fitted.held_out or {}
        roles = trained.patients.roles if trained.patients else {}
        cases = [c for c in assignment.train.data if c.case_id in own and look_up(roles, c.patient_id) == "val"]
        if not share or not cases:
            return {} if share else own
        network_alone = copy.copy(cast(CombinedNetwork, fitted.network))
        network_alone.share = 1.0
        evaluator = assignment.evaluator(network_alone, assignment.train.subset(cases))
        batches = evaluator.for_each_batch(lambda out: (out["cases"], to_numpy([out["pred"].softmax(dim=1)])))
        return {
            case.case_id: (1 - share) * own[case.case_id] + share * theirs
            for batch in batches
            for case, theirs in zip(*batch, strict=True)
        }
