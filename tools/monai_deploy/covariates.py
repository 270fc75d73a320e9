"""Checking `--covariates` against what the model takes."""

from collections.abc import Mapping

from lesionkit.errors import UserError, choice
from lesionkit.spec.declaration import Declaration


def require_covariates(declaration: Declaration, given: Mapping[str, str]) -> None:
    if given and not declaration.covariates:
        raise UserError("This model takes no covariates. Leave --covariates out.")
    for name in given:
        choice("A name in --covariates", name, declaration.covariate_names)
    if absent := [name for name in declaration.covariate_names if name not in given]:
        raise UserError(
            f"This model needs --covariates {' '.join(f'{name}=VALUE' for name in absent)}. "
            f"For one that is not known, give a blank: {absent[0]}="
        )
    declaration.remarks(given)  # It refuses a bad value, before any scan is read.
