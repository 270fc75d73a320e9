"""Stage 1's task: how well each sequence is rebuilt, and how much of each codebook that takes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from ignite.engine import Engine
from ignite.metrics import Metric
from lesionkit.cohort.case import Case
from lesionkit.cohort.grades import ProstateLabels
from lesionkit.compute.evaluator import CropEvaluator, CropInferer
from lesionkit.errors import UserError
from lesionkit.evaluation.task import Predictions, Task
from lesionkit.files import digest, file_name
from lesionkit.imaging.nifti import write_nifti
from lesionkit.imaging.volume import Grid
from lesionkit.learners.learner import Fitted
from lesionkit.networks.code_encoder import COLLAPSED_BELOW
from lesionkit.spec.record import ModelRecord
from lesionkit.spec.spelling import is_blank, tidy
from scipy.stats import entropy
from torch import Tensor


class WithCodes(CropInferer):
    """Gives a `Coded`, where the network's own `forward` gives one tensor, as export needs."""

    capturable = True

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(inputs, network.with_codes)


def _codes(network: Any) -> int:
    return len(network.autoencoders[0].uses)


def _errors_and_counts(output: Mapping[str, Any], codes: int) -> tuple[Tensor, Tensor]:
    """(cases, sequences) mean squared errors, and (cases, sequences, codes) counts."""
    coded = output["pred"]
    errors = (coded.reconstruction - output["image"]).square().mean(dim=(2, 3, 4))
    indices = coded.indices.flatten(2)
    return errors, indices.new_zeros((*indices.shape[:2], codes)).scatter_add_(2, indices, torch.ones_like(indices))


def _use(counts: np.ndarray) -> dict[str, float]:
    return {"codes_used": int(np.count_nonzero(counts)), "perplexity": float(np.exp(entropy(counts)))}


class MeanError(Metric):
    def reset(self) -> None:
        self.batches: list[tuple[Tensor, Tensor]] = []

    def iteration_completed(self, engine: Engine) -> None:
        self.update(_errors_and_counts(engine.state.output, _codes(engine.network)))  # type: ignore[arg-type, attr-defined]

    def update(self, output: tuple[Tensor, Tensor]) -> None:
        self.batches.append(output)

    def compute(self) -> Any:
        return torch.cat([errors for errors, _ in self.batches]).mean().item()


class SequenceScores(MeanError):
    def __init__(self, sequences: Sequence[str]) -> None:
        super().__init__()
        self.sequences = sequences

    def compute(self) -> dict[str, float]:
        errors, counts = (torch.cat(parts).cpu().numpy() for parts in zip(*self.batches, strict=True))
        scores: dict[str, float] = {}
        for index, sequence in enumerate(self.sequences):
            own = {"mse": float(errors[:, index].mean()), **_use(counts[:, index].sum(axis=0))}
            scores |= {f"{name}_{sequence}": value for name, value in own.items()}
        fewest = min(scores[f"codes_used_{sequence}"] for sequence in self.sequences)
        return scores | {"codebooks_alive": int(fewest >= COLLAPSED_BELOW * counts.shape[2])}


class Reconstruction(Task):
    """It needs no labels. Any that the manifest has only stratify the folds, which stage 2 adopts."""

    folders = ("reconstructions", "codes")

    def __init__(self, sequences: Sequence[str], split_by: Sequence[str] = ("low", "medium", "high")) -> None:
        self.sequences, self.labels = sequences, ProstateLabels(split_by)

    def read_label(self, row: Mapping[str, str]) -> str | None:
        try:
            return self.labels(row)
        except UserError:
            return None if is_blank(row.get("label", "")) else tidy(row["label"])

    def concluded(
        self, record: ModelRecord, fitted: Fitted, training: Sequence[Case], validator: CropEvaluator
    ) -> ModelRecord:
        return replace(record, validation=self.score(self.predict(validator, ()).table))

    def predict(
        self, evaluator: CropEvaluator, operating_point: Sequence[float], output_dir: Path | None = None
    ) -> Predictions:
        network: Any = evaluator.network
        facts = evaluator.data_loader.dataset.facts
        codebook = "cb" + digest([one.encoder.quantizer.codebook[0].tolist() for one in network.autoencoders])[:8]

        def rows(output: Mapping[str, Any]) -> list[dict[str, Any]]:
            errors, counts = (part.tolist() for part in _errors_and_counts(output, _codes(network)))
            found = []
            for index, case in enumerate(output["cases"]):
                row = {"case_id": case.case_id} | {
                    f"mse_{s}": np.nan if s in facts[case.case_id].get("absent", ()) else error
                    for s, error in zip(self.sequences, errors[index], strict=True)
                }
                row |= {
                    f"code_counts_{s}": " ".join(map(str, c))
                    for s, c in zip(self.sequences, counts[index], strict=True)
                }
                found.append(row | {"codebook": codebook})
                if output_dir:
                    parts = (output["image"], output["pred"].reconstruction, output["pred"].indices)
                    self._write(
                        output_dir, case.case_id, facts[case.case_id], *(one[index].cpu().numpy() for one in parts)
                    )
            return found

        return Predictions(pd.DataFrame([row for batch in evaluator.for_each_batch(rows) for row in batch]))

    def _write(
        self, folder: Path, case_id: str, facts: Mapping, image: np.ndarray, rebuilt: np.ndarray, indices: np.ndarray
    ) -> None:
        from lesionkit.report.pictures import Tile, save_sheet

        name, grid = file_name(case_id), Grid(np.array(facts["affine"]), image.shape[1:])
        write_nifti(folder / "reconstructions" / f"{name}.nii.gz", np.moveaxis(rebuilt, 0, -1), grid.affine)
        code_map = np.moveaxis(indices, 0, -1).astype(np.int16)
        write_nifti(folder / "codes" / f"{name}.nii.gz", code_map, grid.coarsened(indices.shape[1:]).affine)
        middle = image.shape[3] // 2
        tiles = [
            [Tile(image[index, ..., middle], sequence.upper()), Tile(rebuilt[index, ..., middle], "reconstruction")]
            for index, sequence in enumerate(self.sequences)
        ]
        save_sheet(folder / "reconstructions" / f"{name}.png", tiles, case_id)

    def score(self, table: pd.DataFrame) -> dict[str, Any]:
        """Code numbers mean nothing across folds, so use is counted for each codebook, and then averaged."""
        scores: dict[str, Any] = {"mse": {}, "codes_used": {}, "perplexity": {}}
        for sequence in self.sequences:
            scores["mse"][sequence] = float(table[f"mse_{sequence}"].mean())
            uses = [_use(code_counts(rows, sequence)) for _, rows in table.groupby("codebook")]
            for name in ("codes_used", "perplexity"):
                scores[name][sequence] = (
                    uses[0][name] if len(uses) == 1 else float(np.mean([use[name] for use in uses]))
                )
        return scores | {"cases": len(table)}


def code_counts(table: pd.DataFrame, sequence: str) -> np.ndarray:
    return np.array([str(cell).split() for cell in table[f"code_counts_{sequence}"]], dtype=int).sum(axis=0)
