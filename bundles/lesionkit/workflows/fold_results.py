"""A model's predictions for its own test split, stored beside it and tied to its weights."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from lesionkit.errors import UserError
from lesionkit.evaluation.task import Predictions
from lesionkit.files import read_csv, read_json, sha256, write_csv, write_json
from lesionkit.transaction import commit, drafting

_PREDICTIONS, _EMBEDDINGS, _PERTURBED = "test_predictions.csv", "test_embeddings.csv", "test_perturbed.csv"
_CHECKSUMS = "test_checksums.json"
TEST_FILES = (_PREDICTIONS, _EMBEDDINGS, _PERTURBED, _CHECKSUMS)


@dataclass(frozen=True)
class FoldResults:
    predictions: Predictions
    perturbed: pd.DataFrame | None

    def save(self, folder: Path, model: str) -> None:
        embeddings = self.predictions.embeddings
        tables = {
            _PREDICTIONS: self.predictions.table,
            _EMBEDDINGS: None if embeddings is None else embeddings.round(3).rename_axis("case_id").reset_index(),
            _PERTURBED: self.perturbed,
        }
        with drafting(folder) as draft:
            for name, table in tables.items():
                if table is not None:
                    write_csv(draft / name, table)
            write_json(draft / _CHECKSUMS, _checksums(draft, model))
            commit(draft, TEST_FILES, TEST_FILES)

    @classmethod
    def read(cls, folder: Path, model: str) -> "FoldResults | None":
        """None unless they are whole, and of this model."""
        try:
            if read_json(folder / _CHECKSUMS) != _checksums(folder, model):
                return None
        except (FileNotFoundError, UserError):
            return None
        table, embeddings, perturbed = (
            read_csv(folder / name) if (folder / name).exists() else None for name in TEST_FILES[:3]
        )
        return cls(Predictions(table, None if embeddings is None else embeddings.set_index("case_id")), perturbed)


def _checksums(folder: Path, model: str) -> dict[str, str]:
    return {"model": model} | {name: sha256(folder / name) for name in TEST_FILES[:3] if (folder / name).exists()}
