"""The whole of methods.md."""

from collections.abc import Mapping

from lesionkit.paper.methods.data import partitions, patients_and_data, reference_standard
from lesionkit.paper.methods.images import preprocessing
from lesionkit.paper.methods.model import model, selection
from lesionkit.paper.methods.statistics import analysis, legends, software
from lesionkit.paper.methods.training import training
from lesionkit.paper.prose import plain
from lesionkit.paper.references import with_references
from lesionkit.paper.study import ScoredStudy

_PREFACE = (
    "# Methods\n\n> This draft was written from the record of one run. Fill in each gap that is marked **Author**, and "
    "check the references before you submit."
)


def _cautions(study: ScoredStudy) -> list[str]:
    """Not for the Methods, but a paper must not keep them from its readers."""
    lines = [f"- {plain(caution)}" for caution in study.cautions]
    return ["These belong in your limitations. report.html has their details.", "\n".join(lines)] if lines else []


_SECTIONS = {
    "Patients and data": patients_and_data,
    "Reference standard": reference_standard,
    "Preprocessing": preprocessing,
    "Partitions": partitions,
    "Model": model,
    "Training": training,
    "Choice of model": selection,
    "Statistical analysis": analysis,
    "Software": software,
    "Legends": legends,
    "Warnings from this run": _cautions,
}


def sections(study: ScoredStudy) -> dict[str, str]:
    texts = {title: "\n\n".join(filter(None, write(study))) for title, write in _SECTIONS.items()}
    return {title: text for title, text in texts.items() if text}


def methods(texts: Mapping[str, str]) -> str:
    return with_references("\n\n".join([_PREFACE, *(f"## {title}\n\n{text}" for title, text in texts.items())]))
