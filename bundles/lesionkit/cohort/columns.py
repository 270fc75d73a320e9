"""Which of a manifest's columns is which."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from lesionkit.cohort.tables import Table, columns_advice, plain_name
from lesionkit.errors import UserError, choice
from lesionkit.spec.declaration import LESION_COLUMNS, LESION_PLACES, POINT_COLUMNS

COLUMN_SPELLINGS = {
    "case_id": "case_?id|case",
    "patient_id": "(patient|subject|participant)(_?id)?",
    "flair": "flair|t2_?flair|t2f",
    "t2": "t2|t2w",
    "t1": "t1|t1w|t1n",
    "t1c": "t1_?(c|ce|gd|post)|ct1",
    "mask": "mask|seg|segmentation",
    "grade_group": "grade_?group|ggg|isup",
    "gleason": "gleason(_score)?",
}
SECOND_CHOICES = {
    "patient_id": "(patient|subject|participant|person|subj|pat|pt)_?(id|no|nr|num|number|code|identifier|mrn)"
    "|p_?id|mrn(_?(no|number))?|medical_record_(no|number)|prox_?id",
    "split": "(data_?|sub_?)?set|partition|(data_?)?split(_?(name|set))?|train_?(val_?)?test(_?(split|set))?",
}
"""These count only where no column has a spelling of the first kind."""
_OTHER_COLUMNS = (*LESION_COLUMNS, "label", "grade_group", "gleason", "split", "fold", "domain")
SPLITS = {"train": "train|training", "val": "val|valid|validation", "test": "test|testing"}

_QUOTED_OR_BARE = r"""\s*(?:"([^"]*)"|'([^']*)'|({}))\s*"""
# A header may hold a comma, so a pair ends only where the next name begins.
_PAIR = re.compile(
    _QUOTED_OR_BARE.format(r"[\w -]+?") + "[:=]" + _QUOTED_OR_BARE.format(".+?") + r"""(?:,(?=[\w "'-]+[:=])|,?\s*$)"""
)


@lru_cache(maxsize=4096)
def column_name(header: str) -> str:
    name = plain_name(header)
    return next((column for column, pattern in COLUMN_SPELLINGS.items() if re.fullmatch(pattern, name)), name)


@lru_cache(maxsize=64)
def split_named(typed: str) -> str | None:
    name = plain_name(typed)
    return next((split for split, words in SPLITS.items() if re.fullmatch(f"({words})(_?(set|data))?", name)), None)


def parse_columns(value: object) -> dict[str, str]:
    """The setting `columns`, from a mapping or from text such as `{patient_id:Hospital No,label:grade}`."""
    mistake = UserError(f'columns cannot be {value!r}. Give our name, then your header: "{{patient_id:MRN}}".')
    pairs: list[tuple[object, object]] = []
    if isinstance(value, Mapping):
        pairs += value.items()
    elif isinstance(value, str):
        text = value.strip().removeprefix("{").removesuffix("}").strip()
        while text:
            if not (pair := _PAIR.match(text)):
                raise mistake
            name, header = (part for part in pair.groups() if part is not None)
            pairs.append((name, header))
            text = text[pair.end() :]
    elif value is not None:
        raise mistake
    if not all(isinstance(header, str | int | float) and str(header).strip() for _, header in pairs):
        raise mistake
    columns = {column_name(str(name)): str(header).strip() for name, header in pairs}
    if len(columns) < len(pairs):
        raise UserError(f"columns gives one name twice: {value!r}. Keep one.")
    return columns


class Columns:
    """The columns that a task reads. `chosen` is the user's header for some of them."""

    def __init__(
        self,
        sequences: Sequence[str],
        chosen: Mapping[str, str] | None = None,
        pooled: bool = False,
        optional: Sequence[str] = (),
        clinical: Sequence[str] = (),
        needs_lesion: bool = True,
    ) -> None:
        self.needs_lesion = needs_lesion
        self.sequences, self.pooled = [name for name in sequences if name not in optional], pooled
        self.known = {column_name(name): name for name in ("case_id", "patient_id", *sequences, *_OTHER_COLUMNS)}
        own, headers = {column_name(name): name for name in clinical}, parse_columns(chosen)
        self.chosen = {
            self.known[name]: header
            for name, header in headers.items()
            if choice("A name in columns", name, self.known | own) in self.known
        }
        self.clinical = {name: headers.get(spelling, name) for spelling, name in own.items()}
        """The header of each covariate and group."""
        self.each_case_is_a_patient = plain_name(self.chosen.get("patient_id", "")) == "case_id"
        if self.each_case_is_a_patient:
            del self.chosen["patient_id"]

    @property
    def needed(self) -> list[str]:
        return ["case_id", *self.sequences, *["mask"] * self.needs_lesion]

    def names(self, header: Iterable[str]) -> set[str]:
        """Those of our columns that a header row has."""
        found = set(map(column_name, header))
        chosen = {name for name, typed in self.chosen.items() if column_name(typed) in found - {""}}
        return chosen | {self.known[name] for name in found & self.known.keys()}

    def is_header(self, cells: list[str]) -> bool:
        """A sheet that lacks a column or two is still a manifest, and must not be passed over for another."""
        names = self.names(cells)
        if "case_id" in names:
            return not names.isdisjoint({*self.sequences, *LESION_PLACES})
        return names.issuperset(self.sequences) and not names.isdisjoint(LESION_PLACES)

    def places(self, table: Table) -> dict[str, int]:
        """Where each of our columns is in `table`."""
        places: dict[str, int] = {}

        def take(name: str, indices: list[int]) -> None:
            if indices:
                advice = f'Keep one, or choose with --columns "{{{name}:{table.header[indices[0]]}}}".'
                places[name] = table.only(name, indices, advice)

        for name, typed in self.chosen.items():
            take(name, headed(table, typed))
        free = {index: header for index, header in enumerate(table.header) if index not in places.values()}
        # What is said for one pooled manifest must not undo the patients of another.
        settled = {"patient_id"} if self.each_case_is_a_patient and not self.pooled else set()
        for spelling, name in self.known.items():
            if name not in {*places, *settled}:
                take(name, [index for index, header in free.items() if column_name(header) == spelling])
        if "patient_id" in places and "patient_id" not in self.chosen and not any(table.column(places["patient_id"])):
            del places["patient_id"]  # A template's column that nobody filled in.
        for name, pattern in SECOND_CHOICES.items():
            if name not in {*places, *settled}:
                named = [index for index, header in free.items() if re.fullmatch(pattern, plain_name(header))]
                says = split_named if name == "split" else bool
                take(name, [index for index in named if any(map(says, table.column(index)))])
        self.require_complete(table, places)
        if self.each_case_is_a_patient:
            places.setdefault("patient_id", places["case_id"])
        return places

    def require_chosen(self, tables: Sequence[Table]) -> None:
        """Each chosen header must be there. Among pooled manifests, some may use our name in its place."""
        for name, typed in self.chosen.items():
            without = [table for table in tables if not headed(table, typed)]
            for table in without:
                if len(without) == len(tables) or name not in self.names(table.header):
                    raise UserError(f"columns gives {typed!r} for {name}, but {table.path} lacks it. {_has(table)}")

    def require_complete(self, table: Table, places: Mapping[str, int]) -> None:
        missing = [name for name in ("case_id", *self.sequences) if name not in places]
        if self.needs_lesion and LESION_PLACES.isdisjoint(places):
            missing.append(f"mask (or {', '.join(POINT_COLUMNS)})")
        if missing:
            advice = columns_advice([name.split()[0] for name in missing])
            raise UserError(f"{table.path} lacks the column(s) {', '.join(missing)}. {_has(table)}\n{advice}")


def headed(table: Table, typed: str) -> list[int]:
    """The columns whose header is nearest to `typed`: as it is, in another case, or in another known spelling."""
    for spelling in (str, plain_name, column_name):
        if found := [i for i, header in enumerate(table.header) if spelling(header) == spelling(typed) != ""]:
            return found
    return []


def _has(table: Table) -> str:
    return f"It has: {', '.join(filter(None, table.header))}."
