"""Sorting cases into the groups that a cohort is described and scored by."""

import statistics
from collections.abc import Sequence

from lesionkit.cohort.case import Case
from lesionkit.errors import UserError
from lesionkit.spec.covariates import MOST_LEVELS, Covariate
from lesionkit.spec.spelling import is_missing

NOT_GIVEN = "not given"
FEW_VALUES = 6


def grouped(cases: Sequence[Case], names: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each column that any case has filled in: each case's group. A quantity is parted at its median."""
    found = {}
    for name in names:
        cells = {case.case_id: case.cells.get(name, "") for case in cases}
        if filled := {case_id: cell for case_id, cell in cells.items() if not is_missing(cell)}:
            found[name] = dict.fromkeys(cells, NOT_GIVEN) | _groups(
                Covariate(name).of_cohort([*filled.values()]), filled
            )
    return found


def _groups(column: Covariate, cells: dict[str, str]) -> dict[str, str]:
    if len(column.levels) > MOST_LEVELS:
        raise UserError(
            f"groups names {column.name}, which has {len(column.levels)} values. The limit is {MOST_LEVELS}. "
            "Merge some of them, or leave that column out of --groups."
        )
    values = {}
    for case_id, cell in cells.items():
        try:
            values[case_id] = column.value(cell)
        except UserError as error:
            raise UserError(f"Case {case_id}: {error}.") from None
    if column.levels:
        return {case_id: column.levels[int(value)] for case_id, value in values.items()}
    if len(set(values.values())) <= FEW_VALUES:
        return {case_id: f"{value:g}" for case_id, value in values.items()}
    median = statistics.median(values.values())
    return {case_id: f"{'over' if value > median else 'up to'} {median:g}" for case_id, value in values.items()}
