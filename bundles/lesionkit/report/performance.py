"""The sections of a classifier's report that say how well it did."""

import math
from collections.abc import Iterator

from lesionkit.evaluation.outcomes import Outcomes, scored_classes
from lesionkit.evaluation.summary import PATIENTS_TO_JUDGE, too_small
from lesionkit.report import charts, score_tables
from lesionkit.report.headline import COMPARATORS, Scores, over_models
from lesionkit.report.page import PageTable, Picture, Section
from lesionkit.report.score_tables import AGAINST_REST, SMALL_CLASS, estimate, of_each_class
from lesionkit.report.sections import ReportContent

_RULES = {
    "worst lesion": "Each patient counts once here, by their worst lesion: they get the highest label, prediction and "
    "probability that any of their cases has.",
    "mean": "Each patient counts once here. Their cases vote for the prediction, and their probabilities are averaged. "
    "A patient whose cases have different labels is left out.",
}


def performance_sections(content: ReportContent, outcomes: Outcomes) -> list[Section]:
    metrics = content.metrics
    others = {COMPARATORS[k]: Outcomes.from_table(rows, metrics["classes"]) for k, rows in content.comparators.items()}
    return [
        _scores(metrics, outcomes, others),
        *_plain_models(content),
        *_fixed_specificity(content),
        _probabilities(metrics, outcomes, others),
        *_by_patient(metrics),
        *_by_group(metrics),
    ]


def _scores(metrics: Scores, outcomes: Outcomes, others: dict[str, Outcomes]) -> Section:
    classes, tables = metrics["classes"], [score_tables.overall_table(metrics)]
    if len(classes) == 2:
        which = f"A case counts as positive if it is {classes[1]}."
    else:
        which = "Each class in turn counts as positive, against all the others, and the scores are then averaged."
        caption = "In each row, that class is positive and all the others are negative."
        tables.append(score_tables.rows_table("Class", metrics["per_class"], AGAINST_REST, caption))
    text = [
        f"{which} The AUC is the chance that a positive case gets a higher probability than a negative one: 0.5 is "
        "guessing, and 1 is perfect. The PPV and NPV are the shares of positive and of negative predictions that are "
        "right. F1 and MCC sum up the predictions, and are 1 at best. The Brier score is the probabilities' mean "
        "squared error, and is 0 at best.",
        "The brackets hold 95% intervals. They allow for which patients happened to be tested, but not for the "
        "chance in training itself.",
    ]
    if over_models(metrics):
        text.append(
            "The main figures pool the test cases of all the models. For the mean, each model is scored alone. The "
            "mean AUC is often a little higher, because the models' probabilities are not quite on one scale."
        )
    pictures = [
        Picture(charts.roc(outcomes, classes, others), "ROC curve", _roc_caption(metrics)),
        Picture(
            charts.confusion(outcomes, classes),
            "Confusion matrix",
            "Each square counts the cases with that label and that prediction. The darker it is, the larger its share "
            "of the row.",
        ),
    ]
    return Section("Scores", text, tables, pictures)


def _roc_caption(metrics: Scores) -> str:
    caption = "A curve tries every threshold on the probability. A cross marks the predictions that were really made."
    if len(metrics["classes"]) > 2:
        return f"{caption} It can lie off its curve, because a prediction weighs the probabilities of all the classes."
    if over_models(metrics):
        return f"{caption} It can lie off the curve, because each model of the study has a threshold of its own."
    return caption


def _plain_models(content: ReportContent) -> Iterator[Section]:
    if not (entries := content.metrics.get("versus")):
        return
    text = (
        "The plain baseline is a logistic regression on the lesion's size and its mean intensity in each sequence. "
        "It was fitted to the model's own training cases, and tested on the same cases as the model."
    )
    if "covariates" in entries:
        names = ", ".join(content.model.declaration.covariate_names)
        text += f" A second one reads only the covariates ({names}), and so shows what the scans add."
    table = score_tables.versus_table("Compared with", "the model", {COMPARATORS[k]: v for k, v in entries.items()})
    yield Section("Against plain models", [text, *([SMALL_CLASS] if too_small(content.metrics) else [])], [table])


def _fixed_specificity(content: ReportContent) -> Iterator[Section]:
    if not (entries := of_each_class(content.metrics, "at_specificity")):
        return
    target = next(iter(entries.values()))["target"]
    fewest, needed = min(one["threshold_cases"] for one in entries.values()), math.ceil(round(target / (1 - target), 6))
    text = [
        f"Here the threshold is set to aim for a specificity of {target * 100:g}%. It was chosen during training, on "
        "cases that were held back from fitting, and never on the test cases. The specificity reached on the test "
        "cases therefore differs from the aim."
    ]
    if fewest < needed:
        text.append(
            f"A threshold rests on as few as {fewest} negative case(s), where this aim needs at least {needed}. "
            "Expect a lower specificity than was aimed for."
        )
    rows = [
        [name, estimate(one, "sensitivity"), estimate(one, "specificity"), _span(one["thresholds"])]
        for name, one in entries.items()
    ]
    header = ["Positive class", "Sensitivity", "Specificity reached", "Positive if the probability is above"]
    yield Section("At a fixed specificity", text, [PageTable(header, rows)])


def _span(thresholds: list[float]) -> str:
    return f"{min(thresholds):.3f}" + (f" to {max(thresholds):.3f}, by model" if len(thresholds) > 1 else "")


def _probabilities(metrics: Scores, outcomes: Outcomes, others: dict[str, Outcomes]) -> Section:
    classes, lines = metrics["classes"], of_each_class(metrics, "calibration")
    text = [
        "A model is well calibrated if, of the cases that it gives 30%, about 30% are positive. Its slope is then 1 "
        "and its intercept 0. A slope under 1 means that it is too sure of itself, and one over 1 that it is too "
        "cautious. An intercept under 0 means that its probabilities are too high on the whole, and one over 0 that "
        "they are too low."
    ]
    if any(line["intervals"]["slope"] is None for line in lines.values()):
        text.append("The slope is undefined where the probabilities of positive and negative cases do not overlap.")
    rows = [[name, estimate(line, "slope"), estimate(line, "intercept")] for name, line in lines.items()]
    pictures = [
        Picture(
            charts.calibration(outcomes, classes),
            "Calibration",
            "The cases are sorted by their probability into groups of equal size, and each dot is one group. In a "
            "well calibrated model, the dots lie near the dotted line.",
        )
    ]
    for number in scored_classes(len(classes)):
        caption = (
            f"Choose the probability of {classes[number]} from which you would act. The highest line there is the best "
            "policy. Net benefit is the share of cases rightly acted on, less a penalty for those wrongly acted on."
        )
        pictures.append(
            Picture(charts.decision_curve(outcomes, number, others), f"Decision curve for {classes[number]}", caption)
        )
    table = PageTable(["Positive class", "Calibration slope", "Calibration intercept"], rows)
    return Section("Calibration and net benefit", text, [table], pictures)


def _by_patient(metrics: Scores) -> Iterator[Section]:
    if patients := metrics.get("per_patient"):
        table = score_tables.rows_table("Scored", {"By case": metrics, "By patient": patients}, AGAINST_REST)
        table.header = ["Scored", "Number", *table.header[2:]]
        yield Section("By patient", [f"Some patients have several cases. {_RULES[patients['rule']]}"], [table])


def _by_group(metrics: Scores) -> Iterator[Section]:
    if tables := score_tables.group_tables(metrics):
        text = (
            "Each row scores one group of the test cases, and counts its cases of each class. A group needs "
            f"{PATIENTS_TO_JUDGE} patients of every class to be judged, though a study's own models are always scored. "
            "Where two groups' intervals overlap widely, do not read much into their difference."
        )
        yield Section("By group", [text], tables)
