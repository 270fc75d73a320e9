"""One name for each kind of column in a cohort's tables, and which columns are not clinical."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from lesionkit.cohort.columns import Columns, column_name
from lesionkit.cohort.patient_columns import may_be_the_patient
from lesionkit.cohort.tables import Table, plain_name

_READ = {
    "idh": r"idh1?((_mutation)?_status|_wt_wild_type)?",
    "diagnosis": r"(final_pathologic_)?diagnosis(_who_2021)?|subtypes?",
    "codeletion": r"1p_?19q",
    "tumor_type": r"tumou?r_type",
    "significance": r"significance|clinsig",
    "site": r"site(_id|_no_.*)?|center|centre",
    "field_strength": r"(magnetic_)?field(_strength)?",
    "cohort": r"cohort(_name.*)?",
}
_USUAL = {
    "age": r"(patient_?s?_?)?age(_at_(mri?|scan|imaging|diagnosis|surgery))?(_in)?(_years?|_yrs?|_y)?",
    "sex": r"(patient_?s?_?)?(sex|gender)(_at_birth|_m_f|_f_m)?",
    "psa": r"(serum_|total_)?psa(_level|_value)?(_ng_ml)?",
    "psad": r"psad|psa_density",
    "grade": r"(who_(cns_)?|cns_who_|tumou?r_)?grade",
    "zone": r"(prostat(e|ic)_)?zone",
    "mgmt": r"mgmt(_promoter)?(_methylation)?(_status|_qualitative)?",
    "dead": r"dead|1_dead_0_alive",
}
USUAL_NAMES = {*_READ, *_USUAL}
_IDENTIFIER = re.compile(
    r"(?!scanner)(.+_)?(u?u?ids?|identifier|barcode|accession|mrn)(_.+)?|(patient|subject|case|study)id(_.+)?"
    r"|brats.*|tcga|tcia|((first|last|given|middle|maiden|family|full|sur|fore|vor|nach|patient_?s)_?)?names?"
    r"|(.+_)?(dob|d_o_b|born|birth_?(date|day|year)|(date|year)_of_birth|geburtsdatum)(_.+)?"
    r"|(.+_)?(address|street|e_?mail|(tele)?phone|post(al)?_?code|zip|social_security|insurance_(no|number))(_.+)?"
)
# Any of these may be named in --sequences when training.
_SEQUENCES = ("flair", "t2", "t1", "t1c", "adc", "dwi")


class LabelColumns(Columns):
    """A manifest's columns, in a table that names no files."""

    def require_complete(self, table: Table, places: Mapping[str, int]) -> None:
        pass


def read_name(header: str) -> str:
    """The name under which labels and domains are looked up."""
    return _first_match(_READ, header) or column_name(header)


def kept_name(header: str) -> str:
    """The name of a clinical column."""
    return _first_match(_USUAL, header) or read_name(header)


def _first_match(patterns: Mapping[str, str], header: str) -> str:
    return next((name for name, pattern in patterns.items() if re.fullmatch(pattern, plain_name(header))), "")


def is_identifier(header: str, cells: Sequence[str]) -> bool:
    """Whether a column names a person, or the case in another collection."""
    if (name := kept_name(header)) in USUAL_NAMES:
        return False
    words = plain_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))
    # From one cell, it can judge only by the header. Counts that repeat must not pass for ids.
    by_header = may_be_the_patient(header, [cell for cell in cells if cell][:1], [""])
    return name in ("case_id", "patient_id") or by_header or any(map(_IDENTIFIER.fullmatch, (name, words)))


def is_manifest_column(name: str, sequences: Sequence[str] = ()) -> bool:
    """Whether training would take a column of this name for one of its own, given the right cells."""
    probe = Table(Path(), [name], [(2, ["train"])])
    return bool(LabelColumns(sequences).places(probe))


def is_reserved(name: str, sequences: Sequence[str]) -> bool:
    return is_manifest_column(name, [*_SEQUENCES, *sequences])
