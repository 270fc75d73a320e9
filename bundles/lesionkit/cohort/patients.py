"""Who is one patient, however the id was typed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

from lesionkit.cohort.cells import whole_number
from lesionkit.errors import UserError
from lesionkit.files import digest
from lesionkit.spec.migration import patient_hash_of_format_1
from lesionkit.spec.spelling import is_blank

Value = TypeVar("Value")

_PLACEHOLDER = re.compile(
    r"[\W_]*|ditto|do\.|idem|dito|same|(same |see )?(as )?above|n\.?[ad]\.?|n/[dk]|<na>|nat|nil|unk|missing|pending"
    r"|tb[acd]|x+|anon(ymous|ymi[sz]ed)?|no (id|mrn)|not (known|recorded|applicable)|\(?(blank|empty)\)?"
)
_SCIENTIFIC = re.compile(r"\d(?:[.,](\d+)e\+?|e\+)(\d{1,2})", re.IGNORECASE)


def patient_key(patient_id: str) -> str:
    """What all spellings of one id share. `P-01` and `p1` have one key; `1-11` and `11-1` have two."""
    parts = re.findall(r"\d+|[^\d ]", _bare(patient_id))
    return " ".join(part.lstrip("0") or "0" for part in parts) or patient_id


def patient_hash(patient_id: str) -> str:
    return digest(patient_key(patient_id))


def look_up(by_hash: Mapping[str, Value], patient_id: str) -> Value | None:
    """What a stored model has under this patient."""
    keys = (patient_hash(patient_id), patient_hash_of_format_1(patient_id))
    return next((by_hash[key] for key in keys if key in by_hash), None)


def _bare(patient_id: str) -> str:
    """In lower case, with no accents, invisible marks or `.0`, and with spaces for punctuation."""
    text = patient_id.casefold()
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", patient_id).casefold()
        text = "".join(c for c in letters if unicodedata.category(c) != "Cf" and not "\u0300" <= c <= "\u036f")
        text = "".join(" " if c == "−" or unicodedata.category(c) in ("Pd", "Pi", "Pf") else c for c in text)
    text = text.strip().removeprefix("'")
    if _SCIENTIFIC.fullmatch(text) and (number := whole_number(text)) is not None:
        return str(number)
    return re.sub(r"""[\s!"#&'()*,./:;?\[\\\]_-]+""", " ", re.sub(r"^(\d+)[.,]0+$", r"\1", text))


def is_placeholder(cell: str) -> bool:
    """Whether a cell says "not known" or "as above", where a name should be."""
    return is_blank(cell) or _PLACEHOLDER.fullmatch(cell.casefold()) is not None


def require_patient(typed: str) -> None:
    if is_placeholder(typed):
        what = f"{typed!r} names nobody" if typed else "is empty"
        raise UserError(f"patient_id {what}. Write the patient's id in every row")
    if (number := _SCIENTIFIC.fullmatch(typed)) and len(number[1] or "") < int(number[2]):
        raise UserError(
            f"patient_id {typed} has lost digits, as a spreadsheet rounded it. Format the column as text, and "
            "enter the ids again"
        )


def ambiguous_ids(patient_ids: Iterable[str]) -> Iterator[str]:
    """`12-345` may be `12345` with a hyphen, or patient 345 of site 12."""
    alike = defaultdict(list)
    for patient in patient_ids:
        alike[patient_key(_bare(patient).replace(" ", ""))].append(patient)
    for key, group in alike.items():
        if len(group) > 1 and any(patient_key(patient) == key for patient in group):
            yield (
                f"{' and '.join(group)} may or may not be one patient. "
                "Give them one patient_id if they are, and else ids that differ by a letter"
            )
