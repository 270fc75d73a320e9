"""What a manifest's cell holds for a series: its folder or file where it has one to itself, or else a list of files."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from lesionkit.files import digest, file_name
from lesionkit.imaging.dicom import is_marked_as_dicom
from lesionkit.imaging.series_list import SERIES_SUFFIX, series_list_text
from lesionkit.importers.pacs.export import Export
from lesionkit.importers.pacs.series import DicomSeries


class SeriesPlaces:
    def __init__(self, export: Export, manifest: Path) -> None:
        self.lists: dict[Path, str] = {}
        self._folder = manifest.parent.resolve() / f"{manifest.stem}_series"
        self._files_in = export.files_in
        self._series_in: dict[Path, set[str]] = defaultdict(set)
        for series in export.series:
            for file in series.files:
                self._series_in[file.parent].add(series.header.SeriesInstanceUID)
        self.damaged = {folder: [*filter(is_marked_as_dicom, files)] for folder, files in export.unidentified.items()}

    def place(self, series: DicomSeries, name: str) -> Path:
        files, folders = series.files, dict.fromkeys(file.parent for file in series.files)
        if len(files) == 1 and not series.part:
            return files[0]
        if len(folders) == 1 and self._files_in[files[0].parent] == len(files) and not series.part:
            return files[0].parent
        # A damaged file among one series' slices is one of them, and reading must refuse it.
        damaged = [file for one in folders if len(self._series_in[one]) == 1 for file in self.damaged.get(one, ())]
        title = f'series {series.number} "{series.description}"'
        text = series_list_text(self._folder, title, replace(series, unidentified=damaged).members)
        # Named by its content, so that a later import never changes what an earlier manifest means.
        path = self._folder / f"{file_name(name)}_{digest(text)[:8]}{SERIES_SUFFIX}"
        self.lists[path] = text
        return path
