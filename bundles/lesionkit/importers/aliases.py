"""Names that cross-references show to mean the same scan, or the same patient."""

from collections.abc import Iterable, Sequence

from scipy.cluster.hierarchy import DisjointSet

# BraTS and PROSTATEx names come first, so that those cohorts' manifests agree with the others' without the table.
_PREFERRED = ("BraTS2021", "BraTS19", "BraTS20", "ProstateX")


class Aliases:
    def __init__(self, groups: Iterable[Sequence[str]]) -> None:
        sets = DisjointSet()
        for names in groups:
            for name in names:
                sets.add(name)
                sets.merge(name, names[0])
        self._chosen: dict[str, str] = {}
        for subset in sets.subsets():
            self._chosen |= dict.fromkeys(subset, min(subset, key=_preference))

    def __getitem__(self, name: str) -> str:
        """The one name that stands for all of `name`'s."""
        return self._chosen.get(name, name)


def _preference(name: str) -> tuple[list[bool], str]:
    return [not name.startswith(start) for start in _PREFERRED], name
