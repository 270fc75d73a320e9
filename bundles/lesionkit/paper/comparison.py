"""`paper/` for `lesionkit compare`."""

from pathlib import Path

from lesionkit.evaluation.comparison import Entrant
from lesionkit.files import write_csv
from lesionkit.paper import FOLDER, SCORE_TABLE
from lesionkit.paper.anonymity import Identifiers
from lesionkit.paper.figures import Contender, write_curves
from lesionkit.paper.score_table import Row, as_table, difference, score_row
from lesionkit.report.comparison import Comparison
from lesionkit.report.headline import Scores


def write_comparison(folder: Path, comparison: Comparison) -> None:
    cases = comparison.reference.table
    identifiers, rows, contenders = Identifiers([*cases["case_id"], *cases["patient_id"]]), [], []
    for number, one in enumerate(comparison.entrants, 1):
        name = f"Unnamed {number}" if identifiers.are_in(one.name) else one.name
        rows.append(_rows(name, one, comparison))
        contenders.append(Contender(name, one.table, comparison.scores[one.name]["per_class"], one.probabilistic))
    write_csv(folder / FOLDER / SCORE_TABLE, as_table([row for alike in zip(*rows, strict=True) for row in alike]))
    write_curves(folder / FOLDER, comparison.classes, contenders)


def _rows(name: str, entrant: Entrant, comparison: Comparison) -> list[Row]:
    """The overall row, and then each class's if there are more than two."""
    scores, classes = comparison.scores[entrant.name], comparison.classes
    lines = comparison.calibrations.get(entrant.name, {})

    def row(subset: str, own: Scores, label: str | None) -> Row:
        without_threshold = ("auc", "brier", "intervals") if entrant.probabilistic else ("auc", "intervals")
        meant = {key: value for key, value in own.items() if entrant.metrics or key in without_threshold}
        sizes = {key: scores[key] for key in ("cases", "patients")}
        return score_row(name, subset, meant | sizes | {"calibration": lines.get(label or "")})

    overall = row("Shared lesions", scores, classes[1] if len(classes) == 2 else None)
    overall |= difference(comparison.versus[entrant.name]) if entrant.name in comparison.versus else {}
    overall |= {} if entrant.probabilistic else {"Note": "Not probabilities, so only their order is judged"}
    by_class = scores["per_class"].items() if len(classes) > 2 else ()
    return [overall, *(row(f"Class {label} against the rest", own, label) for label, own in by_class)]
