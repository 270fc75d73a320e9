"""The step of preprocessing that reads a case's covariates."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from lesionkit.cohort.columns import column_name
from lesionkit.imaging.finishing import FinishingTransform
from lesionkit.spec.declaration import Declaration
from torch import Tensor


class ReadCovariatesd(FinishingTransform):
    """Puts them in `covariates`, as the network takes them. None and NaN are blanks."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration

    def batch(self, images: Tensor) -> Tensor:
        return images

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        names = self.declaration.covariate_names
        given = {column_name(key): value for key, value in data.items() if isinstance(key, str)}
        cells = {name: _as_typed(given[column_name(name)]) for name in names if column_name(name) in given}
        lesion = data["lesion"] | {"notes": [*data["lesion"]["notes"], *self.declaration.remarks(cells)]}
        return {
            **data,
            "lesion": lesion,
            "covariates": torch.tensor(self.declaration.values(cells), dtype=torch.float32),
        }


def _as_typed(value: Any) -> str:
    return "" if value is None or (isinstance(value, float) and math.isnan(value)) else str(value).strip()
