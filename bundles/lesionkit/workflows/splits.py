"""The splits of a run, from its settings, its manifest and the stage 1 that it builds on."""

import logging
from collections.abc import Sequence
from typing import Any

from lesionkit.cohort import folds
from lesionkit.cohort.case import Case
from lesionkit.cohort.folds import Split
from lesionkit.errors import UserError
from lesionkit.files import file_name
from lesionkit.model_files import look_up
from lesionkit.workflows.config import Config

logger = logging.getLogger(__name__)


def _adopted(config: Config, part: str, cases: Sequence[Case], what: str) -> dict[str, Any]:
    """The `folds` or `roles` that a source has fixed for these patients."""
    adopted: dict[str, Any] = {}
    for source in config["sources"]:
        if source.fixes_split and (theirs := source.model(part).record["patients"]):
            adopted |= {
                c.patient_id: found for c in cases if (found := look_up(theirs[what], c.patient_id)) is not None
            }
    return adopted


def fold_of_patients(config: Config, cases: Sequence[Case], part: str) -> dict[str, int]:
    fixed = _adopted(config, part, cases, "folds")
    count = config["folds"]
    if fixed:
        count = (
            next(source for source in config["sources"] if source.fixes_split).model(part).record["settings"]["folds"]
        )
        logger.info("Adopting stage 1's %d folds, for %d patients.", count, len(fixed))
    elif config["task"].classes and config["fold"] != "all" and all(case.fold is None for case in cases):
        folds.require_patients(cases, config["task"].classes, count)
    return folds.assign_folds(cases, count, config["seed"], fixed)


def fold_split(config: Config, cases: Sequence[Case], fold_of: dict[str, int], fold: int | str) -> Split:
    return folds.make_split(cases, fold_of, fold, config["seed"], _adopted(config, f"fold_{fold}", cases, "roles"))


def single_split(config: Config, cases: Sequence[Case], part: str) -> Split:
    """The manifest's `split` column if it has one, and else the fold that the settings name."""
    roles = _adopted(config, part, cases, "roles")
    given = None if config["fold"] == "all" else folds.given_split(cases, config["seed"], roles)
    return given or folds.make_split(
        cases, fold_of_patients(config, cases, part), config["fold"], config["seed"], roles
    )


def domain_part(domain: str) -> str:
    return f"domain_{file_name(domain)}"


def domain_split(config: Config, cases: Sequence[Case], domain: str) -> tuple[Split, list[Case]]:
    """Train and validate on `domain` alone, and test on the others. A patient who is in both is not tested."""
    source = {case.patient_id for case in cases if case.domain == domain}
    used = [case for case in cases if case.domain == domain or case.patient_id not in source]
    roles = {case.patient_id: "train" if case.patient_id in source else "test" for case in used}
    if "test" not in roles.values():
        raise UserError(f"Every patient has a scan in the domain {domain}, so there is nobody left to test on.")
    fixed = _adopted(config, domain_part(domain), used, "roles")
    return Split(domain, folds.with_validation(used, roles, [config["seed"], domain], fixed), {}), used
