"""checklist.md: where a run answers each item of CLAIM 2024. The topics are in our words, and the numbers are its."""

from collections import Counter
from typing import NamedTuple

from lesionkit.paper.references import SOURCES
from lesionkit.paper.study import ScoredStudy

RUN, BOTH, AUTHOR = "This run", "This run and you", "You"


class Item(NamedTuple):
    topic: str
    who: str = AUTHOR
    where: str = ""


def _methods(section: str, rest: str = "") -> tuple[str, str]:
    return (BOTH, f"methods.md, {section}. {rest}") if rest else (RUN, f"methods.md, {section}.")


def _items(study: ScoredStudy, gaps: set[str]) -> dict[str, list[Item]]:
    def written(section: str) -> tuple[str, str]:
        return _methods(section, "Fill in its gaps." if section in gaps else "")

    def tested(who: str, where: str) -> tuple[str, str]:
        return (who, where) if study.has_test else (AUTHOR, "This run has no test: the model had seen every patient.")

    data, labels, statistics = "Patients and data", "Reference standard", "Statistical analysis"
    record = study.content.model.record
    kind = "a linear model on image features" if record.learner == "features" else "deep learning"
    external = {
        "evaluation": _methods("Partitions", "Say whether these patients come from another source."),
        "domain_shift": _methods("Partitions", "Say how independent the sites are."),
    }.get(study.run if study.trains else "evaluation", (AUTHOR, "Run `evaluation` on another cohort, or say why not."))
    internal = _methods("Partitions") if study.run in ("training", "cross_validation") else None
    robustness = tested(RUN, f"methods.md, {statistics}, and the perturbed rows of table_scores.csv.")
    if "robustness" not in study.metrics:
        robustness = (AUTHOR, "Not tested here. Train with `--test_robustness true`, or run `robustness`.")
    return {
        "Title and abstract": [
            Item("The title or abstract says which kind of AI was studied", AUTHOR, f"Here, that is {kind}."),
            Item("The abstract sums up the study", AUTHOR, "The two tables have its figures."),
        ],
        "Introduction": [
            Item("The clinical problem, and the model's place in care"),
            Item("What the study set out to show"),
        ],
        "Methods": [
            Item("Whether the data were gathered before or after the study was planned"),
            Item("What kind of study it is, such as development or a test of feasibility"),
            Item("Where the data came from", AUTHOR, "table_cohort.csv counts the lesions of any sites."),
            Item("Who could take part, and who was excluded", *_methods(data, "Add the clinical criteria.")),
            Item("How the scans were processed", *_methods("Preprocessing", "Add any earlier steps.")),
            Item("Which part of each scan was used", *_methods("Preprocessing", "Say who chose the lesions.")),
            Item("How identities were removed", AUTHOR, "lesionkit does not de-identify scans."),
            Item("What was done about missing data", *_methods(data)),
            Item("How the scans were acquired"),
            Item("How the true class was established", *_methods(labels, "It names only the classes.")),
            Item("Why that reference standard was chosen"),
            Item("Who or what gave the labels and outlines", *_methods(labels, "Add the people and their training.")),
            Item("How the test cases were labelled"),
            Item("How well raters agreed, with each other and with themselves"),
            Item("How the cases were divided", *written("Partitions")),
            Item("What the partitions do not share", *written("Partitions")),
            Item("How large the test set was meant to be, and why", AUTHOR, "The flow diagram has its real size."),
            Item("What the model is", *written("Model")),
            Item("Which software was used", *_methods("Software")),
            Item("Where the weights started", *written("Training")),
            Item("How the model was trained", *written("Training")),
            Item("How the final model was chosen", *_methods("Training and Choice of model", "Fill in its gap.")),
            Item("Whether models were combined", *_methods("Model")),
            Item("Which scores were used", *tested(*_methods(statistics))),
            Item("How uncertainty and significance were assessed", *tested(*_methods(statistics))),
            Item("Whether the results hold when the inputs change", *robustness),
            Item(
                "How the model's answers were explained", AUTHOR, "Run `explain` if you want maps, and describe them."
            ),
            Item(
                "The test on data from the same source", *(internal or (AUTHOR, "See a `cross_validation`'s paper/."))
            ),
            Item("The test on data from another source", *tested(*external)),
            Item("The trial's registration, if it is one"),
        ],
        "Results": [
            Item("How many were included and excluded", BOTH, "flow.pdf. Add anyone excluded before its first box."),
            Item("Who was in each partition", BOTH, "table_cohort.csv. `--groups` adds columns such as age and sex."),
            Item("The scores, with their uncertainty", *tested(RUN, "table_scores.csv.")),
            Item(
                "Diagnostic accuracy, and how precisely it is known",
                *tested(RUN, "table_scores.csv, roc.pdf, calibration.pdf and decision_curve.pdf."),
            ),
            Item(
                "What went wrong in the cases that were misclassified",
                *tested(BOTH, "table_scores.csv counts them. Look at them in report.html, which names cases."),
            ),
        ],
        "Discussion": [
            Item("The study's limits", AUTHOR, "Start from any warnings at the end of methods.md."),
            Item("What the results mean for care"),
        ],
        "Other information": [
            Item("Where the protocol or further details are"),
            Item("Where the code, the model and the data are", AUTHOR, "`lesionkit pack` makes a model to share."),
            Item("Who paid, and what part they had"),
        ],
    }


def checklist(study: ScoredStudy, gaps: set[str]) -> str:
    """`gaps` are the sections of methods.md in which the author has something to fill in."""
    sections = _items(study, gaps)
    counts, number = Counter(item.who for items in sections.values() for item in items), 0
    lines = [
        "# CLAIM 2024 checklist",
        "",
        f"Of the {counts.total()} items, this run answers {counts[RUN]}, and {counts[BOTH]} more in part. The other "
        f"{counts[AUTHOR]} are yours. The topics are paraphrased, so fill in the journal's own form from the source:",
        "",
        SOURCES["claim"] + " doi:10.1148/ryai.240300",
    ]
    for title, items in sections.items():
        lines += ["", f"## {title}", "", "| Item | Topic | Answered by | Where |", "|---|---|---|---|"]
        lines += [f"| {n} | {' | '.join(item)} |" for n, item in enumerate(items, number + 1)]
        number += len(items)
    return "\n".join(lines) + "\n"
