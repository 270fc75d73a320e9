"""What a bundle offers: its run ids, overlays and settings. It reads the configs as text, and needs no torch."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Any

from lesionkit.bundle_folders import INFERENCE, TRAIN
from lesionkit.errors import UserError, choice
from lesionkit.spec.meanings import JSON_OVERLAYS, RUN_IDS

VALIDATION, EVALUATE = "validation", "evaluate"
_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Catalogue:
    root: Path

    @cached_property
    def configs(self) -> dict[str, dict[str, Any]]:
        try:
            return {base: json.loads((self.root / "configs" / base).read_bytes()) for base in (TRAIN, INFERENCE)}
        except (FileNotFoundError, ValueError) as error:
            raise UserError(f"{self.root} is not a whole lesionkit bundle: {error}") from None

    @cached_property
    def run_ids(self) -> dict[str, str]:
        """The config of each. They come last in it, and so may a user's own. Both configs have a `run`."""
        found = {
            name: base
            for base, config in self.configs.items()
            for name in dropwhile(lambda name: name not in RUN_IDS, config)
            if name != "run"
        } | {VALIDATION: TRAIN}
        return {name: found[name] for name in (*RUN_IDS, *found) if name in found}

    def settings(self, base: str) -> dict[str, Any]:
        """With their defaults. They come first in a config, before its name."""
        return dict(takewhile(lambda entry: entry[0] != "bundle_name", self.configs[base].items()))

    @cached_property
    def overlays(self) -> dict[str, Path]:
        configs = self.root / "configs"
        files = [*sorted(configs.glob("variants/*.yaml")), *(configs / f"{n}.json" for n in (*JSON_OVERLAYS, EVALUATE))]
        return {file.stem: file for file in files if file.is_file()}

    def overlay_files(self, typed: Sequence[str]) -> list[Path]:
        return list(map(self._overlay_file, typed))

    def _overlay_file(self, typed: str) -> Path:
        path = Path(typed).expanduser()
        if path.suffix.lower() in _SUFFIXES:
            if path.is_file():
                return path.absolute()
            if path.name != typed or path.stem not in self.overlays:
                raise UserError(f"There is no overlay file {path}.")
            return self.overlays[path.stem]
        if path.is_file() and typed not in self.overlays:
            raise UserError(
                f"{path} is no overlay, as those are YAML or JSON. If it lists cases, write --manifest {path}"
            )
        return self.overlays[choice("An overlay", typed, self.overlays)]


def overlay_meaning(file: Path) -> str:
    comments = takewhile(lambda line: line.startswith("#"), file.read_text("utf-8").splitlines())
    return JSON_OVERLAYS.get(file.stem) or " ".join(line.lstrip("# ") for line in comments)
