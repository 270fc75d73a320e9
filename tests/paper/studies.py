"""A study made of a stored model's record and made-up answers, so that nothing is trained or read."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from lesionkit.cohort.case import Case
from lesionkit.cohort.groups import grouped
from lesionkit.evaluation.appraisal import against, with_probability_scores
from lesionkit.evaluation.scores import score_table
from lesionkit.evaluation.summary import summarize
from lesionkit.models import find_model
from lesionkit.paper.study import ScoredStudy
from lesionkit.report.sections import ReportContent
from scipy.special import softmax

from tests.helpers import STORED


def answers(cases, classes, strength, seed=0):
    labels = np.array([classes.index(case.label) for case in cases])
    noise = np.random.default_rng(seed).normal(size=(len(cases), len(classes)))
    probabilities = softmax(noise + strength * np.eye(len(classes))[labels], axis=1)
    table = pd.DataFrame([{name: getattr(c, name) for name in ("case_id", "patient_id", "label")} for c in cases])
    table[[f"p_{name}" for name in classes]] = probabilities
    return table.assign(prediction=np.array(classes)[probabilities.argmax(axis=1)])


def made_up_cases(count=40, classes=("wildtype", "mutant"), **columns):
    """Each of `columns` gives the cell of a case's number."""
    return [
        Case(
            f"Lesion-{n:04}",
            f"Smith{n:04}",
            {"mask": f"/home/Smith{n:04}/mask.nii.gz"},
            classes[n % len(classes)],
            cells={name: str(cell(n)) for name, cell in columns.items()},
        )
        for n in range(count)
    ]


def made_up_study(cases, record=None, facts=None, **entries):
    """An evaluation. `record` changes the model's, `facts` gives more of a case's number, and `entries` are metrics."""
    classes, model = list(dict.fromkeys(case.label for case in cases)), find_model(STORED / "packed/models")
    declaration = replace(model.record.declaration, classes=tuple(classes))
    model = replace(model, records=[replace(model.record, declaration=declaration, **record or {})])
    table, others = answers(cases, classes, 1.5), {"baseline": answers(cases, classes, 0.5, seed=1)}

    def score(rows):
        return score_table(rows, classes)

    metrics = with_probability_scores(summarize(table, score, grouped(cases, [*cases[0].cells])), table, [model], 0.9)
    metrics |= against(table, others, classes, score) | {"run": "evaluation", "classes": classes, "excluded": {}}
    metrics |= {"operating_points": {"model": [1 / len(classes)] * len(classes)}} | entries
    known = {c.case_id: {"extent_mm": 10.0 + n} | (facts(n) if facts else {}) for n, c in enumerate(cases)}
    dataset = SimpleNamespace(data=cases, facts=known, transform=model.preprocessing())
    content = ReportContent(metrics, table, dataset, model, groups=[*cases[0].cells], comparators=others)
    return ScoredStudy(content, SimpleNamespace(flip_averaging=False, manifest=[Path("/home/cases.csv")]))
