"""Judging the candidates: on each split's validation patients to choose, and on its test patients to report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from lesionkit.cohort.case import Case
from lesionkit.errors import UserError
from lesionkit.evaluation.classification import Classification
from lesionkit.evaluation.summary import summarize
from lesionkit.learners.combined import share_of_network
from lesionkit.learners.learner import Assignment
from lesionkit.workflows.fitting import Fit
from torch import nn


def _labelled(fit: Fit, predicted: pd.DataFrame, cases: Sequence[Case]) -> pd.DataFrame:
    table = predicted.set_index("case_id").loc[[case.case_id for case in cases]]
    known = {"label": [case.label for case in cases], "patient_id": [case.patient_id for case in cases]}
    return table.reset_index().assign(**known, fold=fit.split.fold)


def _predicted(fit: Fit, network: nn.Module, cases: Sequence[Case], training: Sequence[Case]) -> pd.DataFrame:
    task = cast(Classification, fit.job.task)
    evaluator = fit.job.evaluator(network, fit.cohort.dataset.subset(cases, fit.declaration), None)
    return _labelled(fit, task.predict(evaluator, task.operating_point_for(training)).table, cases)


def _by_features(fit: Fit, assignment: Assignment, training: Sequence[Case], cases: Sequence[Case]) -> pd.DataFrame:
    fitted = fit.job.learner.fit(replace(assignment, train=assignment.train.subset(training)))
    return _predicted(fit, fitted.network, cases, training)


def judged(features: Sequence[Fit], networks: Sequence[Fit]) -> tuple[dict[str, float], dict[str, Any]]:
    """The network's share in each part, and each candidate's scores. `networks` are trained, and `features` not yet."""
    if [_tested(fit) for fit in features] != [_tested(fit) for fit in networks]:
        raise UserError("its cases or folds are not those of features.")
    shares, tests = {}, dict[str, list[pd.DataFrame]](features=[], network=[])
    for own, theirs in zip(features, networks, strict=True):
        training, val, test = (theirs.cases(role) for role in ("train", "val", "test"))
        theirs.folder = theirs.job.settings.model_dir / theirs.part  # A study that replaced another has moved there.
        network, classes = theirs.model().network().to(theirs.job.settings.device), own.declaration.classes
        assignment = own.assignment(None, lambda fitted: None)
        answers = (_by_features(own, assignment, training, val), _predicted(theirs, network, val, training))
        first, second = (table[[f"p_{name}" for name in classes]].to_numpy() for table in answers)
        truth = np.array([[case.label == name for name in classes] for case in val], float)
        shares[own.part] = share_of_network(first, second, truth, [case.patient_id for case in val])
        tests["features"].append(_by_features(own, assignment, own.cases("train"), test))
        tests["network"].append(_labelled(theirs, theirs.test_results().predictions.table, test))
    score = features[0].job.task.score
    return shares, {name: summarize(pd.concat(tables, ignore_index=True), score) for name, tables in tests.items()}


def _tested(fit: Fit) -> list[str]:
    return sorted(case.case_id for case in fit.cases("test"))
