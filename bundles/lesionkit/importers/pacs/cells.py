"""What a manifest's cell holds for a series: its folder or file where it has one to itself, or else a list of files."""

from pathlib import Path

from lesionkit.files import digest, file_name
from lesionkit.imaging.series_list import SERIES_SUFFIX, series_list_text
from lesionkit.importers.pacs.export import Export
from lesionkit.importers.pacs.series import DicomSeries


class SeriesPlaces:
    def __init__(self, export: Export, manifest: Path) -> None:
        self.lists: dict[Path, str] = {}
        self._folder = manifest.parent.resolve() / f"{manifest.stem}_series"
        self._files_in = export.files_in

    def place(self, series: DicomSeries, name: str) -> Path:
        files = series.files
        if not (series.part or series.damaged):
            if len(files) == 1:
                return files[0]
            if len({file.parent for file in files}) == 1 and self._files_in[files[0].parent] == len(files):
                return files[0].parent
        title = f'series {series.number} "{series.description}"'
        text = series_list_text(self._folder, title, series.members)
        # Named by its content, so that a later import never changes what an earlier manifest means.
        path = self._folder / f"{file_name(name)}_{digest(text)[:8]}{SERIES_SUFFIX}"
        self.lists[path] = text
        return path
