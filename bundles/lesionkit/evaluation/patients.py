"""One row a patient, where patients have several lesions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def by_worst_lesion(table: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """For classes in rising order. The chance of a class or a higher one is the largest that any lesion has."""
    columns, patients = [f"p_{name}" for name in classes], _patients(table)
    at_least = pd.DataFrame(table[columns].to_numpy(float)[:, ::-1].cumsum(axis=1)[:, ::-1]).groupby(patients).max()
    rows = pd.DataFrame(-np.diff(at_least, axis=1, append=0), at_least.index, columns)
    for column in ("label", "prediction"):
        rows[column] = np.array(classes)[
            pd.Series(pd.Index(classes).get_indexer(table[column])).groupby(patients).max()
        ]
    return rows.reset_index()


def by_mean(table: pd.DataFrame, classes: Sequence[str]) -> pd.DataFrame:
    """For classes with no order. The lesions vote, and a patient whose lesions differ in their label is left out."""
    patients = table.groupby(_patients(table))
    rows = patients[[f"p_{name}" for name in classes]].mean()
    votes = pd.DataFrame({name: table["prediction"].to_numpy() == name for name in classes}).groupby(_patients(table))
    rows["prediction"] = np.array(classes)[(votes.sum().to_numpy() + rows.to_numpy() / 2).argmax(axis=1)]
    return rows.assign(label=patients["label"].first())[patients["label"].nunique() == 1].reset_index()


def _patients(table: pd.DataFrame) -> list[pd.Index]:
    """In a domain shift, each model has its own answer for a patient."""
    return [pd.Index(table[name]) for name in ("patient_id", "train_domain") if name in table]
