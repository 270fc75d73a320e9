"""`paper/` for a scored run."""

from pathlib import Path

from lesionkit.files import write_csv, write_text
from lesionkit.paper import COHORT_TABLE, FOLDER, SCORE_TABLE
from lesionkit.paper.checklist import checklist
from lesionkit.paper.cohort_table import cohort_table
from lesionkit.paper.figures import Contender, write_curves
from lesionkit.paper.flow import write_flow
from lesionkit.paper.methods.text import methods, sections
from lesionkit.paper.prose import GAP
from lesionkit.paper.score_table import score_table
from lesionkit.paper.study import ScoredStudy


def write_paper(folder: Path, study: ScoredStudy) -> None:
    """If the model has seen every case, there are no scores or curves: they would pass for a test's."""
    place, texts = folder / FOLDER, sections(study)
    write_text(place / "methods.md", methods(texts))
    write_text(place / "checklist.md", checklist(study, {title for title, text in texts.items() if GAP in text}))
    write_csv(place / COHORT_TABLE, cohort_table(study))
    write_flow(place, study)
    if study.has_test:
        write_csv(place / SCORE_TABLE, score_table(study))
        scores = [study.metrics, *(study.metrics[key] for key in study.content.comparators)]
        named = zip(study.predictions.items(), scores, strict=True)
        write_curves(place, study.classes, [Contender(name, table, own["per_class"]) for (name, table), own in named])
