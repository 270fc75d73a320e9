"""A scored run as a paper tells it: who took part, in which role, and who was left out."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from lesionkit.cohort.case import Case
from lesionkit.cohort.groups import NOT_GIVEN, grouped
from lesionkit.imaging.facts import Facts
from lesionkit.paper.anonymity import Identifiers, is_identifier
from lesionkit.report.headline import COMPARATORS
from lesionkit.report.sections import ReportContent
from lesionkit.spec.settings import Settings

TEST, SEEN = "Test", "Seen in training"
MODEL = "Model"
_ROLES = {"train": "Training", "val": "Validation", "test": TEST}
_STUDY_REASONS = {
    r"unlabelled$": "no reference label",
    r"the lesion \(\d+ mm\) is under min_extent_mm": "under the smallest lesion size",
    r"held out by the split column$": "held out for a later test",
    r"not tested, as its patient": "patient scanned at every site, so never tested",
}
_OTHER_REASON = "unusable scans, outline or covariates"
_ADVICE = re.compile(r" \([^()]*--[^()]*\)")


@dataclass
class ScoredStudy:
    content: ReportContent
    settings: Settings
    cautions: Sequence[str] = ()
    """The summaries of the run's warnings."""

    @property
    def metrics(self) -> Mapping[str, Any]:
        return self.content.metrics

    @property
    def run(self) -> str:
        return self.metrics["run"]

    @property
    def classes(self) -> list[str]:
        return self.metrics["classes"]

    @property
    def trains(self) -> bool:
        return self.content.splits is not None

    @property
    def has_test(self) -> bool:
        return bool(self.metrics["cases"])

    @cached_property
    def cases(self) -> list[Case]:
        """Those that were included."""
        return [case for case in self.content.dataset.data if case.case_id not in self.metrics["excluded"]]

    def facts(self, case: Case) -> Facts:
        return self.content.dataset.facts[case.case_id]

    @cached_property
    def identifiers(self) -> Identifiers:
        at_import = (one["case_id"] for one in self.metrics.get("import", {}).get("excluded", ()))
        own = (name for case in self.content.dataset.data for name in (case.case_id, case.patient_id))
        return Identifiers([*own, *self.metrics["excluded"], *at_import])

    @property
    def all_columns(self) -> list[str]:
        return [*dict.fromkeys([*self.content.model.declaration.covariate_names, *self.content.groups])]

    @cached_property
    def columns(self) -> list[str]:
        """The covariates and groups that may be described."""
        return [name for name in self.all_columns if not is_identifier(name, self.cases)]

    @cached_property
    def groups(self) -> dict[str, dict[str, str]]:
        return grouped(self.cases, self.columns)

    @cached_property
    def site_of(self) -> dict[str, str]:
        return {case.case_id: case.domain or NOT_GIVEN for case in self.cases}

    @cached_property
    def site_names(self) -> dict[str, str]:
        """What every site is called here."""
        public = self.identifiers.public_names(self.cases, self.site_of)
        others = sorted({case.domain for case in self.content.dataset.data if case.domain} - public.keys())
        return public | {site: f"small site {number}" for number, site in enumerate(others, 1)}

    @cached_property
    def partitions(self) -> dict[str, list[Case]]:
        """Each included case is in just one."""
        splits = self.content.splits
        if splits is None:
            tested = set(self.content.table["case_id"]) if self.has_test else set()
            names = [TEST, SEEN]
            place = {case.case_id: TEST if case.case_id in tested else SEEN for case in self.cases}
        elif self.run == "domain_shift":
            place = {case_id: f"Site {self.site_names[site]}" for case_id, site in self.site_of.items()}
            names = sorted(set(place.values()))
        elif self.run == "training":
            names, place = [*_ROLES.values()], dict(zip(splits["case_id"], splits["split"].map(_ROLES), strict=True))
        else:
            tests = splits[splits["split"] == "test"].sort_values("fold")
            place = {case_id: f"Fold {fold}" for case_id, fold in zip(tests["case_id"], tests["fold"], strict=True)}
            names = [*dict.fromkeys(place.values())]
        return {name: own for name in names if (own := [c for c in self.cases if place[c.case_id] == name])}

    @property
    def left_out_at_import(self) -> Counter[str]:
        """The importers' reasons name nobody, but a user may have added to their list."""
        counts: Counter[str] = Counter()
        for reason, count in self.metrics.get("import", {}).get("reasons", {}).items():
            counts["another reason" if self.identifiers.are_in(reason) else _ADVICE.sub("", reason)] += count
        return counts

    @property
    def left_out(self) -> Counter[str]:
        """By kind: the messages themselves name files."""
        return Counter(
            next((reason for pattern, reason in _STUDY_REASONS.items() if re.match(pattern, message)), _OTHER_REASON)
            for message in self.metrics["excluded"].values()
        )

    @cached_property
    def predictions(self) -> dict[str, pd.DataFrame]:
        """The model's, and then each comparator's for the same cases."""
        table = self.content.table
        return {MODEL: table} | {
            COMPARATORS[key]: own[own["case_id"].isin(table["case_id"])]
            for key, own in self.content.comparators.items()
        }


def patients(cases: Sequence[Case]) -> int:
    return len({case.patient_id for case in cases})
