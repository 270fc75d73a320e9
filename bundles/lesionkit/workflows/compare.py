"""`lesionkit compare`: runs and outside tables side by side. The first is the reference."""

from collections.abc import Sequence
from pathlib import Path

from lesionkit.cohort.tables import table_file
from lesionkit.evaluation.comparison import read_entrants
from lesionkit.evaluation.outside_table import Reading
from lesionkit.files import write_csv, write_json
from lesionkit.paper import FOLDER
from lesionkit.paper.comparison import write_comparison
from lesionkit.report.comparison import Comparison
from lesionkit.result_sets import ResultSet

_PAGE, _APART = "comparison.html", "comparison"


def compare(paths: Sequence[Path], output_dir: Path | None = None, reading: Reading | None = None) -> str:
    """The tables as text. With `output_dir`, also as files."""
    comparison = Comparison(*read_entrants(paths, reading or Reading()))
    if not output_dir:
        return f"{comparison.text()}\n\nNext, add --output_dir FOLDER to get these tables and their figures as files."
    # A run's own paper/ stays where it is.
    folder = output_dir / _APART if (output_dir / "metrics.json").exists() else output_dir
    _write(folder, comparison)
    return f"{comparison.text()}\n\nNext, open {folder / _PAGE}. The figures for a journal are beside it, in {FOLDER}/."


def _write(folder: Path, comparison: Comparison) -> None:
    entrants, reference = comparison.entrants, comparison.reference.name
    inputs = [table_file(one.source) if not one.metrics else one.source / "predictions.csv" for one in entrants]
    with ResultSet(folder, "comparison", [FOLDER, _PAGE], inputs).writing("compare") as draft:
        for name, table in comparison.tables.items():
            write_csv(draft / f"comparison_{name}.csv", table.frame)
        own = comparison.scores[reference]
        content = {"reference": reference, "auc": own["auc"], "auc_interval": own["intervals"]["auc"]}
        write_json(draft / "comparison.json", content | {"versus": comparison.versus})
        comparison.page().without_cases().write(draft / _PAGE)
        write_comparison(draft, comparison)
