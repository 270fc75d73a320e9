"""Scores under the perturbations, and the relative corruption error."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd
from lesionkit.augmentation.perturbations import KINDS, Perturbation, all_perturbations
from lesionkit.evaluation.outcomes import Outcomes
from lesionkit.evaluation.scores import weighted_scores
from tqdm import tqdm

CLEAN = "none"


def predict_perturbed(predict: Callable[[Perturbation], pd.DataFrame], seed: int, voxel_mm: float) -> pd.DataFrame:
    perturbations = tqdm(list(all_perturbations(seed, voxel_mm)), "Perturbing", leave=False, disable=None)
    return pd.concat(predict(one).assign(perturbation=one.kind, level=one.level) for one in perturbations)


def robustness_table(clean: pd.DataFrame, perturbed: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """A row of scores for the `clean` cases, and one for each perturbation and level of the same cases."""
    labelled = perturbed.merge(clean[["case_id", "label"]].drop_duplicates(), on="case_id")
    groups = [((CLEAN, 0), clean), *labelled.groupby(["perturbation", "level"], sort=False)]
    rows = []
    for (kind, level), table in groups:
        overall, by_class = weighted_scores(Outcomes.from_table(table, classes), np.ones((1, len(table))))
        scores = {name: overall[name][0] for name in ("auc", "f1", "mcc", "accuracy")}
        rows.append(
            {
                "perturbation": kind,
                "level": level,
                **scores,
                **{f"auc_{c}": by_class["auc"][0, i] for i, c in enumerate(classes)},
            }
        )
    return pd.DataFrame(rows)


def mean_aucs(table: pd.DataFrame) -> dict[str, dict[str, float]]:
    """For `auc` and each class's AUC: its mean over the levels of each perturbation."""
    return table.groupby("perturbation", sort=False).mean().filter(regex="^auc").to_dict()


def relative_corruption_error(ours: Mapping[str, float], theirs: Mapping[str, float]) -> float:
    """Our summed drop in AUC over the five kinds, as a percentage of theirs. Undefined if theirs does not drop."""
    own, other = (np.sum(aucs[CLEAN] - np.array([aucs[kind] for kind in KINDS])) for aucs in (ours, theirs))
    return float(100 * own / other) if other > 1e-9 else float("nan")
