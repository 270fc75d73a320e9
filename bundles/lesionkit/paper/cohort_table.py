"""table_cohort.csv: the included lesions, by class and by partition."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from lesionkit.cohort.groups import FEW_VALUES, NOT_GIVEN
from lesionkit.paper.anonymity import FEWEST_PATIENTS
from lesionkit.paper.study import ScoredStudy
from lesionkit.spec.covariates import Covariate

_RARE = f"values of fewer than {FEWEST_PATIENTS} patients each"

Row = list[str]


class _Columns:
    """The subsets of the cohort, each as a mask over its cases."""

    def __init__(self, study: ScoredStudy) -> None:
        ids, labels = (np.array([getattr(case, name) for case in study.cases]) for name in ("case_id", "label"))
        self.owners = pd.factorize(np.array([case.patient_id for case in study.cases]))[0]
        classes = {name: labels == name for name in study.classes}
        parts = {name: pd.Index(ids).isin([c.case_id for c in own]) for name, own in study.partitions.items()}
        self.masks = {"All": np.ones(len(ids), bool)} | {f"Class {name}": own for name, own in classes.items()}
        if len(parts) > 1:
            self.masks |= parts
            self.masks |= {f"{part}, class {name}": parts[part] & classes[name] for part in parts for name in classes}

    def patients(self, mask: np.ndarray) -> int:
        return len(np.unique(self.owners[mask]))

    def shares(self, title: str, among: np.ndarray) -> Row:
        cells = (f"{among[m].sum()} ({among[m].mean():.0%})" if m.any() else "0" for m in self.masks.values())
        return [f"{title}, n (% of lesions)", *cells]

    def quantity(self, title: str, values: np.ndarray) -> Iterator[Row]:
        """Quartiles, and no range: the oldest patient's age is that patient's alone."""

        def quartiles(mask: np.ndarray) -> str:
            if self.patients(mask) < FEWEST_PATIENTS:
                return "too few patients"
            return "{} ({} to {})".format(*map(_figure, np.percentile(values[mask], [50, 25, 75])))

        if (known := np.isfinite(values)).any():
            yield [f"{title}, median (quartiles)", *(quartiles(mask & known) for mask in self.masks.values())]
            if not known.all():
                yield self.shares(f"{title}: {NOT_GIVEN}", ~known)

    def categories(self, title: str, values: Sequence[str], shown: Mapping[str, str]) -> Iterator[Row]:
        public = np.array([shown.get(value, _RARE) for value in values])
        for name in sorted(set(public), key=lambda name: (name == NOT_GIVEN, name == _RARE, name)):
            yield self.shares(f"{title}: {name}", public == name)


def _figure(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def cohort_table(study: ScoredStudy) -> pd.DataFrame:
    columns, cases = _Columns(study), study.cases
    rows = [
        ["Patients", *(str(columns.patients(mask)) for mask in columns.masks.values())],
        ["Lesions", *(str(mask.sum()) for mask in columns.masks.values())],
        *(columns.shares(f"Class: {name}", columns.masks[f"Class {name}"]) for name in study.classes),
    ]
    for name, groups in study.groups.items():
        cells = [case.cells.get(name, "") for case in cases]
        column = Covariate(name).of_cohort(cells)
        values = np.array([column.value(cell) for cell in cells])
        if not column.levels and len(np.unique(values[np.isfinite(values)])) > FEW_VALUES:
            rows += columns.quantity(name, values)
        else:
            shown = study.identifiers.public_names(cases, groups)
            rows += columns.categories(name, [groups[case.case_id] for case in cases], shown)
    rows += [[f"{name}: withheld, as it looks like an id"] for name in study.all_columns if name not in study.columns]
    if any(case.domain for case in cases) and "domain" not in study.groups:
        rows += columns.categories(
            "Site", [*study.site_of.values()], study.identifiers.public_names(cases, study.site_of)
        )
    for title, fact in (("Longest side of the lesion (mm)", "extent_mm"), ("Lesion volume (ml)", "volume_ml")):
        rows += columns.quantity(title, np.array([study.facts(case).get(fact) for case in cases], float))
    for sequence in study.content.model.declaration.optional_sequences:
        rows.append(columns.shares(f"Without {sequence}", np.array([sequence not in case.inputs for case in cases])))
    return pd.DataFrame(rows, columns=["Characteristic", *columns.masks])
