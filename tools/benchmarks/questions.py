"""What the real cohorts can be asked. docs/accuracy.md describes them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lesionkit.bundle_folders import IDH, STAGE2


class Question(NamedTuple):
    bundle: str
    manifest: str
    """Within the folder of real cohorts."""
    sequences: Sequence[str]
    classes: Sequence[str]
    label: str = "label"
    covariates: Sequence[str] = ()

    @property
    def overlays(self) -> list[str]:
        return ["significance"] if self.bundle == STAGE2 else []

    @property
    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"sequences": list(self.sequences), "classes": list(self.classes)}
        settings |= {"columns": {"label": self.label}} if self.label != "label" else {}
        return settings | ({"covariates": list(self.covariates)} if self.covariates else {})


_IDH = Question(IDH, "tcga_lgg/complete.csv", ("flair", "t1", "t1c"), ("wildtype", "mutant"))
_PROSTATE = Question(STAGE2, "prostatex_slices/significance.csv", ("t2", "adc"), ("insignificant", "significant"))
QUESTIONS = {
    "idh": _IDH,
    "grade": _IDH._replace(classes=("G2", "G3"), label="grade"),
    "prostate": _PROSTATE,
    "idh_age": _IDH._replace(covariates=("age",)),
    "prostate_dwi_zone": _PROSTATE._replace(sequences=("t2", "adc", "dwi"), covariates=("zone",)),
}
