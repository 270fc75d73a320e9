"""The table of cohorts."""

from pkgutil import resolve_name

from lesionkit.errors import choice
from lesionkit.importers.survey import Importer

COHORTS = {
    "brats": "brain_cohorts:BRATS",
    "ucsf-pdgm": "brain_cohorts:UCSF_PDGM",
    "upenn-gbm": "brain_cohorts:UPENN_GBM",
    "egd": "brain_cohorts:EGD",
    "lumiere": "brain_cohorts:LUMIERE",
    "prostatex": "prostatex:PROSTATEX",
    "pi-cai": "picai:PICAI",
    "folder": "folder:FOLDER",
    "dicom": "pacs.importer:DICOM",
}
"""The name that users type, then a module of this package and the `Importer` in it."""


def importer_of(name: str) -> Importer:
    place = COHORTS[choice("The cohort", name.lower().replace("_", "-"), COHORTS)]
    return resolve_name(f"{__package__}.{place}")
