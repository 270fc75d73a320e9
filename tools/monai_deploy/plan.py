"""All that is checked and chosen before the app starts. None of it needs the SDK."""

from typing import NamedTuple

from lesionkit.errors import UserError
from lesionkit.models import holds_model
from lesionkit.spec.declaration import LESION_PLACES, Declaration
from lesionkit.workflows.config import Config
from lesionkit.workflows.entry import INFERENCE, load_config

from tools.monai_deploy.choice import choose_series
from tools.monai_deploy.covariates import require_covariates
from tools.monai_deploy.outline import with_outline
from tools.monai_deploy.request import Request
from tools.monai_deploy.results import remove_results
from tools.monai_deploy.series import Series


class Plan(NamedTuple):
    request: Request
    """With the study's own outline, where that is used."""
    bundle: Config
    chosen: dict[str, Series]


def plan_run(request: Request) -> Plan:
    remove_results(request)
    if not holds_model(request.bundle / "models"):
        raise UserError(f"{request.bundle} is not the folder of a bundle with its model. `lesionkit pack` makes one.")
    request = with_outline(request)
    if LESION_PLACES.isdisjoint(request.lesion):
        raise UserError("Say where the lesion is, with --mask, --point_lps or --point_ras, or a SEG in the study.")
    bundle = load_config(request.bundle, INFERENCE)
    takes: Declaration = bundle["model"].declaration
    if not takes.classes:
        raise UserError(f"{bundle['bundle_name']} is not a classifier.")
    require_covariates(takes, request.covariates)
    return Plan(request, bundle, choose_series(request.study, takes.sequences, request.named, takes.optional_sequences))
