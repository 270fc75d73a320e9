"""The text of `lesionkit run --help`."""

import shutil
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lesionkit.bundle_folders import INFERENCE, NAMES, TRAIN, default_places
from lesionkit.errors import short_path
from lesionkit.spec import meanings
from lesionkit.workflows.catalogue import EVALUATE, Catalogue, overlay_meaning

USAGE = """Usage: lesionkit run BUNDLE RUN_ID [OVERLAY ...] [--SETTING VALUE ...]
  as in  lesionkit run varivit_glioma_idh auto --manifest cases.csv --covariates "[age,sex]"

BUNDLE is a name, or a bundle's folder, such as a pack. An OVERLAY is a name, or your own YAML or JSON file.
Folders and files of those kinds can run code, so use only those that you trust.
Write a list as "[a,b]". Reach inside a component with #, as in --optimizer#lr 1e-4."""
_STARS = " Prediction takes only those with a *, as the model remembers the rest."
_NAME_WIDTH = 28


def general_help(first: Catalogue | None) -> str:
    """With no bundle named, it shows the `first` as an example."""
    bundles = "Bundles:\n" + "\n".join(f"  {name}" for name in NAMES)
    example = [f"What follows is for {first.root.name}.", *_sections(first, None)] if first else []
    return "\n\n".join([USAGE, bundles, *example, "For another bundle's own lists: lesionkit run BUNDLE --help"])


def bundle_help(bundle: Catalogue, run_id: str | None) -> str:
    """With a run id, it shows only what applies to that."""
    return "\n\n".join([USAGE, *_sections(bundle, run_id)])


def _sections(bundle: Catalogue, run_id: str | None) -> list[str]:
    bases = [bundle.run_ids[run_id]] if run_id else [TRAIN, INFERENCE]
    sections = []
    for base in bases:
        own = [name for name, its in bundle.run_ids.items() if its == base and run_id in (name, None)]
        title = "Run ids for training" if base == TRAIN else "Run ids for prediction, which need a trained model"
        sections.append(_section(title, {name: meanings.RUN_IDS.get(name, "") for name in own}))
    if TRAIN in bases:
        files = {name: file for name, file in bundle.overlays.items() if name != EVALUATE}
        sections.append(_section("Overlays, for training", {name: overlay_meaning(f) for name, f in files.items()}))
    shown = {base: defaults_in_words(bundle, base) for base in bases}
    unknown = {name: "" for own in shown.values() for name in own if name not in meanings.SETTINGS}
    starred = shown[INFERENCE].keys() if len(shown) > 1 else ()
    sections.append("Settings follow, each with its [default]." + _STARS * bool(starred))
    for title, topic in (meanings.TOPICS | {"Others": unknown}).items():
        rows = {
            f"--{name}{' *' * (name in starred)}": f"{text} [{default}]"
            for name, text in topic.items()
            if (default := _default(name, shown))
        }
        sections += [_section(title, rows)] if rows else []
    return sections


def _default(name: str, shown: Mapping[str, Mapping[str, str]]) -> str:
    values = {base: own[name] for base, own in shown.items() if name in own}
    if len(set(values.values())) > 1:
        return f"{values[TRAIN]} in training, {values[INFERENCE]} in prediction"
    return next(iter(values.values()), "")


def defaults_in_words(bundle: Catalogue, base: str) -> dict[str, str]:
    worked_out = meanings.DEFAULTS_IN_WORDS | default_places(bundle.root)
    settings = bundle.settings(base)
    # A user's copy of a bundle may name a place outright.
    unset = [name for name, one in settings.items() if one == [] or isinstance(one, dict) or str(one).startswith("$")]
    return {name: _typed(worked_out.get(name, one) if name in unset else one) for name, one in settings.items()}


def _typed(value: Any) -> str:
    if isinstance(value, Path):
        return short_path(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return f"{value:g}"
    return (",".join(map(_typed, value)) if isinstance(value, list) else str(value or "")) or "none"


def _section(title: str, rows: Mapping[str, str]) -> str:
    width = max(min(shutil.get_terminal_size((120, 0)).columns, 120), 2 * _NAME_WIDTH)
    wrapper = textwrap.TextWrapper(
        width, subsequent_indent=" " * (_NAME_WIDTH + 2), break_long_words=False, break_on_hyphens=False
    )
    return "\n".join([f"{title}:", *(wrapper.fill(f"  {name:<{_NAME_WIDTH}}{text}") for name, text in rows.items())])
