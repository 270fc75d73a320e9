"""Which sequence a series or a file is, by its name: the rules of the importers, MONAI Label and MONAI Deploy."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from lesionkit.cohort.columns import column_name
from lesionkit.cohort.tables import plain_name
from lesionkit.importers.search import VOLUME_SUFFIX

Item = TypeVar("Item")

_SEQUENCES = ("flair", "t2", "t1", "t1c", "adc")
_OTHER_ENDINGS = {"dwi": ["hbv", "bval"]}
_AGENT = r"(ce|gd|gad\w*|km|mdc|con|[ck]ontrast\w*|enhanced|dotarem|clariscan|magnevist|omniscan|(multi|pro)hance)"
_WITHOUT = r"(pre|non|no|un|without|wo|w o|ohne|vor|sans|sin|senza|zonder)"
_EVENT = r"(op|operative|treatment|therapy|surgery|surgical|resection|biopsy|rt|radiation|proc\w*)"
_WORDS = {
    "mask": r"mask|seg|segmentation|glistrboost",  # REMBRANDT's masks bear the name of the program that drew them.
    "lesion": r"lesions?|tumou?r",
    "anatomy": r"brain|head|skull|bet|body|tissues?|wm|gm|csf|ventricles?|prostate|gland|zones?|zonal|pz|tz",
    "not a scan": r"seg\w*|labels?|roi|loc|locali[sz]er|\w*scout|survey|sub|subtr\w*|m(in)?ip|screen ?save",
    "adc": r"d?adc\d?|apparent diffusion coefficient",
    "exponential": r"eadc|exp|exponential",
    "other contrast": r"t2 ?starw?|swi\w*|swan|ha?emo?|heme|maps?|mapping|dwi|dti|diff\w*|tracew?|perf\w*|dsc|dce"
    r"|dyn\w*|twist|asl|bold|fmri|tof|mr[av]|angio\w*|pdw?|dual|ratio",
    "flair": r"flair|t2f|dark ?fl(uid)?|da ?fl|fluid attenuated",
    "t2": r"[es]?t2(w|wi)?",
    "t1": rf"([es]|ce?)?t1(w|wi|n)?|t1w?(c|post|pre|(post|pre)?{_AGENT})|mp ?rage|f?spgr|bravo",
    # Vendors put "T2" on gradient echoes and inversion recoveries too.
    "no spin echo": r"(fl|me|ci|de|tfi|ep)[23]d\w*|fl|flash|gre|mpgr|grass|medic|merge|[bm]?ffe|epi|ciss|fiesta|trufi"
    r"|dess|tirm?|stir|d?ir",
    "not axial": r"sag|sagittal|cor|coronal",
    "3d": r"3d|space|spc|cube|vista",
    "before agent": rf"{_WITHOUT} ?{_AGENT}|t1n|t1w?pre({_AGENT})?|pre|nativ\w*|without|wo|w o|plain",
    "after agent": rf"t1w?c|ce?t1w?|^t1 c$|(t1w?)?(post|(post)?{_AGENT})",
    "perhaps agent": r"c|cm|pg|pc|plus|minus|enh|delay\w*|w wo",
}
_PATTERNS = {meaning: re.compile(rf"\b({words})\b") for meaning, words in _WORDS.items()}
_GLUED = r"(ax|axial|tra|sag|cor|[23]d|t?se|f(r?f)?se|ffe|tfe|flair|mprage)"
_REWRITES = (
    (r"t2w? ?\*", " t2star "),
    (rf"\+ ?(c|{_AGENT})(?![a-z])|(?<![a-z])c\+", " contrast "),
    (rf"(^|[ _])-(c|{_AGENT})(?![a-z])|(?<![a-z])(c|{_AGENT})-(?![a-z0-9])", " minus "),
    (r"\+", " plus "),
    (r"[\W_]+", " "),
    (rf"\b(pre|post) {_EVENT}\b|^ ?sub ?\d+\b", " "),
    (rf"\b{_GLUED}(?=t[12]|flair)", r"\1 "),
    (rf"\b(t[12]w?)(?={_GLUED}\b)", r"\1 "),
)


def sequence_named(name: str, agent: bool = False, adc: bool = False, sequences: Collection[str] = ()) -> str | None:
    """One of flair, t2, t1, t1c, adc, mask and a model's `sequences`, or None for any other name, or a doubtful one.

    A header may add that a contrast `agent` was given, or that the image is an `adc`.
    """
    words = _words(name)
    return _own_sequence(name, words, sequences, adc) or _sequence(words, agent, adc)


def names_a_scan(name: str) -> bool:
    """Whether it speaks of a sequence or a mask at all, doubtfully or not."""
    return not _meanings(_words(name)).isdisjoint((*_SEQUENCES, "mask"))


def by_column(names: Mapping[Item, str], sequences: Collection[str], case: str = "") -> dict[str, list[Item]]:
    """The candidates for each of `sequences`, and for `mask`, among the files of one case."""
    # The case's own name goes first, because it may hold a word such as T1, for a time point.
    words = {item: _after(_words(case), _words(name)) for item, name in names.items()}
    stem = _shared_stem(words.values(), [name for name in sequences if name in _SEQUENCES])
    found: dict[str, list[Item]] = {column: [] for column in (*sequences, "mask")}
    for item, name in names.items():
        rest = _after(stem, words[item])
        if (column := _own_sequence(name, rest, sequences) or _sequence(rest)) in found:
            found[column].append(item)
    return found


def absence_notes(sequences: Iterable[str], found: Collection[str]) -> list[str]:
    """An optional sequence may only seem to be absent, because its name was not recognised."""
    return [f"no scan was taken as {name}, so the model did without it" for name in sequences if name not in found]


def _own_sequence(name: str, words: str, sequences: Collection[str], adc: bool = False) -> str | None:
    """Of the `sequences` that have no rules here, the longest that `name` ends in."""
    plain = "_" + plain_name(re.sub(f"{VOLUME_SUFFIX}$", "", name.lower()))
    fitting = [
        one
        for one in sequences
        if one not in _SEQUENCES and plain.endswith(tuple(f"_{end}" for end in (one, *_OTHER_ENDINGS.get(one, ()))))
    ]
    if not fitting:
        return None
    own = max(fitting, key=len)
    also_says = _meanings(words) - _meanings(_words(own))
    made_from_it = also_says & {"mask", "not a scan"} or (own == "dwi" and (adc or "adc" in also_says))
    return None if made_from_it else own


def _words(name: str) -> str:
    text = re.sub(f"{VOLUME_SUFFIX}$", "", name.lower())
    if text.startswith("sub-"):  # In BIDS, ses-post is no contrast agent, and space-T1w no T1.
        text = re.sub(r"(?<![^_])((sub|ses|space)-[a-z0-9]+|ce-(no|none|false))(?=_)", "", text)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return " ".join(text.split())


def _meanings(words: str) -> set[str]:
    return {meaning for meaning, pattern in _PATTERNS.items() if pattern.search(words)}


def _sequence(words: str, agent: bool = False, adc: bool = False) -> str | None:
    says = _meanings(words)
    if "mask" in says:  # A t1_mask may as well outline the brain.
        return None if "anatomy" in says or (says.intersection(_SEQUENCES) and "lesion" not in says) else "mask"
    if "not a scan" in says:
        return None
    moved, _, target = re.sub(r" (in|on|onto) ", " to ", words).partition(" to ")
    if all(_meanings(part).intersection(_SEQUENCES) for part in (moved, target)):  # As in flair_to_t1.
        return _sequence(moved, agent, adc)
    if adc or "adc" in says:
        return None if "exponential" in says else "adc"
    if "other contrast" in says or {"t1", "t2"} <= says:
        return None
    if "t1" in says:  # A "T1 FLAIR" is a T1. With FLAIR first, it may be a FLAIR on a T1's grid.
        before_t1 = _PATTERNS["t1"].split(words)[0]
        return None if "flair" in _meanings(before_t1) else _kind_of_t1(words, agent)
    if "flair" in says:
        return "flair"
    thick_and_upright = "not axial" in says and "3d" not in says
    return "t2" if "t2" in says and "no spin echo" not in says and not thick_and_upright else None


def _kind_of_t1(words: str, agent: bool) -> str | None:
    """None for a name that says both, or has a mark such as a bare "C", which sites use for either."""
    rest, before = _PATTERNS["before agent"].subn("", words)
    if "after agent" in _meanings(rest):
        return None if before else "t1c"
    if "perhaps agent" in _meanings(words):
        return None
    return "t1c" if agent and not before else "t1"


def _after(start: str, words: str) -> str:
    return words.removeprefix(f"{start} ")


def _ending(words: str, sequences: Collection[str]) -> tuple[str, str | None]:
    """What comes before the longest ending that spells one of `sequences` as a manifest may, and that sequence."""
    parts = words.split()
    for start in range(len(parts)):
        if (column := column_name("_".join(parts[start:]))) in sequences:
            return " ".join(parts[:start]), column
    return words, None


def _shared_stem(names: Iterable[str], sequences: Collection[str]) -> str:
    """Words that stand before every one of the sequences name the case, whatever else they could mean."""
    if len(sequences) < 2:  # That would make a plain T1 of post_t1.
        return ""
    endings = defaultdict(set)
    for name in names:
        stem, sequence = _ending(name, sequences)
        endings[stem].add(sequence)
    complete = [stem for stem, found in endings.items() if found >= set(sequences)]
    return complete[0] if len(complete) == 1 else ""
