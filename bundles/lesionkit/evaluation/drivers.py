"""Which measurements drove each answer of a `features` model."""

from collections.abc import Sequence
from typing import cast

import pandas as pd
import torch
from lesionkit.imaging.features.measurements import measurement_names
from lesionkit.networks.feature_network import FeatureNetwork
from lesionkit.spec.declaration import Declaration
from torch import Tensor, nn


@torch.no_grad()
def drivers(
    members: Sequence[nn.Module],
    declaration: Declaration,
    ids: Sequence[str],
    images: Tensor,
    covariates: Tensor | None,
) -> pd.DataFrame:
    """For each case, every input and how far it pushed towards each class, the strongest first. Folds are averaged."""
    networks = cast(Sequence[FeatureNetwork], members)
    features = networks[0].forward_features(images)
    names = measurement_names(declaration.sequences)
    values = features[:, : len(names)].cpu().numpy()
    pushes = []
    for network in networks:
        each = network.encoded_width // len(declaration.sequences)
        inputs = [*names, *(f"{one}: appearance to the encoder" for one in declaration.sequences for _ in range(each))]
        if network.covariates:
            inputs += [declaration.covariate_names[column] for column in network.covariates.columns.tolist()]
        rows = pd.MultiIndex.from_product([ids, inputs], names=["case_id", "measurement"])
        table = pd.DataFrame(network.pushes(features, covariates).transpose(1, 2).flatten(0, 1).cpu().numpy(), rows)
        pushes.append(table.groupby(level=rows.names, sort=False).sum())
    mean = cast(pd.DataFrame, sum(pushes)) / len(pushes)
    strongest = mean.abs().max(axis=1).sort_values(ascending=False, kind="stable").index
    mean.columns = [f"towards_{name}" for name in declaration.classes]
    mean.insert(0, "value", pd.Series(values.ravel(), pd.MultiIndex.from_product([ids, names])))
    return mean.loc[strongest].reset_index().sort_values("case_id", kind="stable")
