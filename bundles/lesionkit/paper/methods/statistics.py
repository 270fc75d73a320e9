"""How the model was judged, and with which software."""

import platform
from importlib.metadata import version

from lesionkit.augmentation.perturbations import NOISE_PERCENTS
from lesionkit.errors import in_words
from lesionkit.evaluation.intervals import RESAMPLES
from lesionkit.evaluation.summary import PATIENTS_TO_JUDGE
from lesionkit.models import library_versions
from lesionkit.paper.prose import author, counted, names, paragraph, plain
from lesionkit.paper.study import ScoredStudy, patients

_COMPARATORS = {
    "baseline": "a plain baseline on the lesion's size, where it had a mask, and its mean intensity in each sequence",
    "covariates": "one on the covariates alone",
}
_TESTS = {
    "DeLong": "DeLong's paired test [@delong]",
    "Obuchowski": "Obuchowski's test for clustered data [@obuchowski]",
}
_LIBRARIES = {
    "monai": "MONAI {} [@monai]",
    "torch": "PyTorch {} [@torch]",
    "numpy": "NumPy {}",
    "scipy": "SciPy {}",
    "nibabel": "NiBabel {}",
    "pytorch-ignite": "PyTorch-Ignite {}",
}


def analysis(study: ScoredStudy) -> list[str]:
    if not study.has_test:
        return [author("the model had seen all these patients, so there is no test to report. Test it on others.")]
    return [
        paragraph(_scores(study), _intervals(study)),
        paragraph(_comparisons(study), _probabilities(study), _at_specificity(study)),
        paragraph(_per_patient(study), _groups(study), _robustness(study)),
    ]


def _is_clustered(study: ScoredStudy) -> bool:
    return study.metrics["patients"] < len(study.content.table)


def _scores(study: ScoredStudy) -> str:
    pooled = ", pooled over all test predictions" if len(study.content.model.records) > 1 and study.trains else ""
    others = ["sensitivity", "specificity", "positive and negative predictive values", "accuracy", "F1 score"]
    others += ["Matthews correlation coefficient", "Brier score"]
    others += ["quadratically weighted kappa"] if "kappa" in study.metrics else []
    return paragraph(
        f"The main measure was the area under the ROC curve (AUC) of the lesions{pooled}.",
        f"We also report {in_words(others)}.",
        (
            "A score of one class was taken against the rest, and then averaged over the classes."
            if len(study.classes) > 2
            else ""
        ),
    )


def _intervals(study: ScoredStudy) -> str:
    effective = ", on the effective number of cases, as some patients counted more than once [@korn]"
    whose = " of one class" if len(study.classes) > 2 else ""
    return (
        f"The 95% confidence intervals of proportions{whose} are Clopper and Pearson's [@clopper]"
        f"{effective if _is_clustered(study) else ''}. Those of the AUC and the other scores come from a Bayesian "
        f"bootstrap [@bootstrap] of {RESAMPLES:,} draws over patients. It added one pseudo-patient (half of one for "
        "the AUC), who was predicted wrongly for one limit and rightly for the other. The intervals do not cover the "
        "variation between repeated trainings."
    )


def _comparisons(study: ScoredStudy) -> str:
    if not (versus := study.metrics.get("versus")):
        return ""
    test = _TESTS[next(iter(versus.values()))["method"].partition(",")[0]]
    return (
        f"The model was compared with {'a logistic regression' if len(versus) == 1 else 'logistic regressions'} fitted "
        f"to the same training lesions: {', and '.join(_COMPARATORS[key] for key in versus)}. Differences in AUC were "
        f"assessed with {test}{', averaged over the classes' if len(study.classes) > 2 else ''}. P values are "
        "two-sided, and were not adjusted for multiple comparisons."
    )


def _probabilities(study: ScoredStudy) -> str:
    robust = ", widened to cluster-robust ones where those were wider" if _is_clustered(study) else ""
    return (
        "Calibration was assessed by a plot, by the slope of a logistic regression on the predicted log-odds, and by "
        f"the intercept of one whose slope was held at 1 [@calibration], with Wald intervals{robust}. Net benefit "
        "was assessed by decision curve analysis [@decision], at the test set's own prevalence."
    )


def _at_specificity(study: ScoredStudy) -> str:
    metrics = study.metrics
    if not (own := metrics.get("at_specificity") or metrics["per_class"][study.classes[0]].get("at_specificity")):
        return ""
    learner = study.content.model.record.learner
    source = "the validation set" if learner == "gradient" else "held-out predictions for the training patients"
    return f"A second threshold, which aimed at a specificity of {100 * own['target']:g}%, was set on {source} alone."


def _per_patient(study: ScoredStudy) -> str:
    if not (own := study.metrics.get("per_patient")):
        return ""
    if own.get("rule") == "mean":
        return (
            "For the analysis by patient, the lesions' probabilities were averaged and their predictions voted. "
            "Patients whose lesions differed in class were left out of it."
        )
    return "For the analysis by patient, each patient had the highest class and probability of any of their lesions."


def _groups(study: ScoredStudy) -> str:
    groups = [column for column in study.metrics.get("per_group", {}) if column in study.columns]
    groups += ["site"] if "per_domain" in study.metrics and "domain" not in groups else []
    if not groups:
        return ""
    halved = ", with any quantity parted at its median" if groups != ["site"] else ""
    return (
        f"Scores were also computed by {names(groups)}{halved}. A subgroup with fewer than {PATIENTS_TO_JUDGE} "
        "patients of a class was not scored."
    )


def _robustness(study: ScoredStudy) -> str:
    if "robustness" not in study.metrics:
        return ""
    return (
        "Robustness was tested by predicting the test lesions again under Gaussian, Poisson and salt-and-pepper noise "
        f"({min(NOISE_PERCENTS)}% to {max(NOISE_PERCENTS)}%), blur and simulated motion. The AUC was averaged over "
        "the levels of each."
    )


def _versions(versions: dict[str, str]) -> str:
    libraries = [form.format(plain(versions[name])) for name, form in _LIBRARIES.items() if name in versions]
    return f"lesionkit {plain(versions.get('lesionkit', ''))}, on {in_words(libraries)}"


def software(study: ScoredStudy) -> list[str]:
    trained, today = study.content.model.record.versions, library_versions()
    return [
        paragraph(
            f"The model was trained with {_versions(trained)}.",
            "" if trained == today else f"It was tested with {_versions(today)}.",
            f"The analysis ran on Python {platform.python_version()}, with scikit-learn {version('scikit-learn')}.",
            f"The random seed was {seed}." if (seed := study.content.settings.get("seed")) is not None else "",
            f"The weights have the hash {plain(study.content.model.name)}.",
            "The checklist for this report is CLAIM 2024 [@claim].",
            author("say where the code, the model and the data can be had."),
        )
    ]


def legends(study: ScoredStudy) -> list[str]:
    flow = "**Flow diagram** (`flow`). The lesions that were considered, excluded and analysed."
    cohort = (
        f"**Cohort table** (`table_cohort.csv`). The {counted(patients(study.cases), 'included patient')} and their "
        "lesions. A patient with lesions of two classes counts in both."
    )
    if not study.has_test:
        return [flow, cohort]
    panels = " Each panel shows one class against the rest." if len(study.classes) > 2 else ""
    return [
        flow,
        f"**ROC curves** (`roc`). The key gives each AUC with its 95% confidence interval. The shaded band is the "
        f"pointwise 95% interval of the model's sensitivity, from the bootstrap over patients.{panels}",
        "**Calibration** (`calibration`). The observed proportion against the mean predicted probability, in groups "
        "of about equal size. Bars are the model's 95% confidence intervals, and the dotted line is perfect "
        f"calibration.{panels}",
        "**Decision curves** (`decision_curve`). The net benefit of acting on the lesions whose probability reaches "
        f"each threshold, beside that of acting on all or on none.{panels}",
        cohort,
        "**Scores table** (`table_scores.csv`). Scores on the test lesions, with 95% confidence intervals (CI). "
        "MCC is the Matthews correlation coefficient, and PPV and NPV are the positive and negative predictive values.",
    ]
