"""The patients, their labels and their partitions."""

from collections import Counter

from lesionkit.bundle_folders import STAGE1
from lesionkit.cohort.folds import VALIDATION_SHARE
from lesionkit.errors import in_words
from lesionkit.imaging.segmenter.saved import CORRECTED, MODEL_MADE
from lesionkit.paper.prose import author, counted, names, paragraph, plain, size_of, span, tally
from lesionkit.paper.study import SEEN, TEST, ScoredStudy
from lesionkit.spec.spelling import is_missing

_DEALT = "Patients were dealt at random to folds, stratified by class (seed {seed})."


def patients_and_data(study: ScoredStudy) -> list[str]:
    at_import, left_out, cases = study.left_out_at_import, study.left_out, study.cases
    listed, sites = len(cases) + left_out.total(), {case.domain for case in cases} - {None, ""}
    classes = {name: sum(case.label == name for case in cases) for name in study.classes}
    return [
        author(
            "say whether the study was retrospective or prospective, and give its goal, the ethical approval, the "
            "source and dates of the data, who was eligible, how the data were de-identified, and how the sample "
            "size was chosen."
        ),
        paragraph(
            (
                f"Of {counted(listed + at_import.total(), 'case')} found at import, {at_import.total():,} did not "
                f"enter the study ({tally(at_import)})."
                if at_import
                else ""
            ),
            (
                f"Of the {counted(listed, 'lesion')} listed for the study, we excluded {left_out.total():,} "
                f"({tally(left_out)})."
                if left_out
                else f"None of the {counted(listed, 'lesion')} listed for the study was excluded."
            ),
            f"The study included {size_of(cases)} ({tally(classes)})"
            + (f", from {len(sites)} sites or scanners." if len(sites) > 1 else "."),
            _smallest_lesion(study),
            "The flow diagram and the cohort table describe them.",
        ),
        paragraph(
            f"The model read {names(study.content.model.declaration.sequences)}.",
            author("give the scanners, field strengths and acquisition parameters of each sequence."),
            *_missing(study),
        ),
    ]


def _smallest_lesion(study: ScoredStudy) -> str:
    settings = study.content.settings
    if not (least := settings.get("min_extent_mm")):
        return ""
    of_classes = f" of class {names(own)}" if (own := settings.get("min_extent_classes")) else ""
    stage = "the study" if study.trains else "the model's training, but not from this test"
    return f"Any lesion{of_classes} whose longest side was under {least:g} mm was excluded from {stage}."


def _missing(study: ScoredStudy) -> list[str]:
    declaration, cases = study.content.model.declaration, study.cases
    absent = Counter(name for case in cases for name in declaration.optional_sequences if name not in case.inputs)
    blank = Counter(name for case in cases for name in declaration.covariate_names if is_missing(case.cells[name]))
    sentences = [f"It also read {names(declaration.covariate_names)}."] if declaration.covariates else []
    if absent:
        means = "its features were set to their means in the training set"
        ways = {"features": means, "combined": f"{means}, and its image was left empty"}
        how = ways.get(study.content.model.record.learner, "its image was left empty")
        sentences.append(f"Where a lesion lacked a sequence ({tally(absent)}), {how}.")
    if blank:
        sentences.append(f"A missing covariate ({tally(blank)}) was set to its mean in the training set.")
    return sentences if absent or blank else [*sentences, "No included lesion lacked an input."]


def reference_standard(study: ScoredStudy) -> list[str]:
    origins = Counter(case.mask_origin for case in study.cases)
    masks, drawn = sum(case.has_mask for case in study.cases), origins[MODEL_MADE] + origins[CORRECTED]
    places = {"a mask": masks, "a point": len(study.cases) - masks}
    return [
        paragraph(
            f"Each lesion belonged to one of the classes {names(study.classes)}.",
            f"The positive class was {plain(study.classes[1])}." if len(study.classes) == 2 else "",
            author(
                "say how each class was established and why in that way, by whom, whether they were blind to the "
                "scans, whether the test set was labelled in the same way, and how well raters agreed."
            ),
        ),
        paragraph(
            f"Lesions were located by {in_words(f'{how} ({count:,})' for how, count in places.items() if count)}.",
            (
                f"A segmentation model drew {drawn:,} of the masks, and {origins[CORRECTED]:,} of those were edited "
                "afterwards. " + author("name that model and its training data, and say who checked its masks.")
                if drawn
                else ""
            ),
            (
                author(f"say who or what made the {'other ' if drawn else ''}masks or points, and with which tool.")
                if drawn < len(study.cases)
                else ""
            ),
        ),
    ]


def partitions(study: ScoredStudy) -> list[str]:
    if not study.trains:
        return [_of_evaluation(study)]
    describe = {"training": _of_training, "cross_validation": _of_folds, "domain_shift": _of_sites}[study.run]
    return [
        paragraph(
            describe(study),
            _validation(study),
            "All lesions of a patient were in the same partition, and scans were compared by their content so that "
            "none appeared under two patients.",
            (
                "Test patients had no part in fitting, choosing or calibrating the model that predicted them."
                if study.content.model.knows_all("scans")
                else author("the initial weights' training data are unknown. Confirm that they held no test patient.")
            ),
        )
    ]


def _folds_came_from(study: ScoredStudy) -> str:
    if any(case.fold is not None for case in study.cases):
        return "The folds were laid down beforehand. " + author("say how.")
    if any(source.bundle == STAGE1 for source in study.content.model.record.builds_on or ()):
        return "Patients kept the fold that they had in the first stage of training. Any others were dealt at random."
    return _DEALT.format(seed=study.settings.seed)


def _of_training(study: ScoredStudy) -> str:
    sizes = in_words(f"the {name.lower()} set had {size_of(own)}" for name, own in study.partitions.items())
    if any(case.split for case in study.cases):
        origin = "The split was laid down beforehand. " + author("say how.")
    else:
        origin = f"{_folds_came_from(study)} Fold {plain(study.settings.fold)} was held out as an internal test set."
    return f"{origin} In all, {sizes}."


def _of_folds(study: ScoredStudy) -> str:
    sizes = span(map(len, study.partitions.values()))
    return (
        f"We used {len(study.partitions)}-fold cross-validation, as an internal test. {_folds_came_from(study)} "
        f"Each fold ({sizes} lesions) was predicted by a model that was fitted to the others, and the predictions "
        "were pooled."
    )


def _of_sites(study: ScoredStudy) -> str:
    return (
        f"One model was fitted to each of the {len(study.content.model.records)} sites or scanners alone, and tested "
        "on the patients of the others who had no scan there. "
        f"The {counted(len(study.content.table), 'prediction')} were pooled, so a lesion counts once for each model "
        "that predicted it."
    )


def _validation(study: ScoredStudy) -> str:
    held = [record.training.cases.get("val", 0) for record in study.content.model.records]
    if not any(held):
        return "" if study.metrics.get("auto", {}).get("network_share") else "No separate validation set was needed."
    if study.run == "training" and any(case.split == "val" for case in study.cases):
        return ""
    return (
        f"The validation set ({span(held)} lesions) was a random {VALIDATION_SHARE:.1%} of each class's patients "
        "outside the test, and at least one."
    )


def _of_evaluation(study: ScoredStudy) -> str:
    model, parts = study.content.model, study.partitions
    trained = [record.training.cases["train"] for record in model.records if "train" in record.training.cases]
    return paragraph(
        "The model had been trained beforehand"
        + (f", on {span(trained)} lesions" if trained else "")
        + (" in each of its folds" if trained and members(study) > 1 else "")
        + ", and was not changed for this test.",
        author("describe its training cohort, and say whether this test set is external to it."),
        (
            f"It had been trained or validated on the patients of {counted(len(parts[SEEN]), 'lesion')}, which were "
            "set aside."
            if SEEN in parts
            else ""
        ),
        f"The test set had {size_of(parts[TEST])}." if TEST in parts else "No lesion was left to test it on.",
        _overlap(study) if TEST in parts else "",
    )


def _overlap(study: ScoredStudy) -> str:
    model = study.content.model
    if model.knows_all("scans") and model.knows_all("patients"):
        return "By their ids and by the content of their scans, none of them had a part in its training."
    checked = "None of their scans was among those that it was trained on. " if model.knows_all("scans") else ""
    return checked + author("the model does not list all its training patients. Confirm that none is in this test.")


def members(study: ScoredStudy) -> int:
    """How many models were averaged for one prediction."""
    model = study.content.model
    return 1 if study.trains else len(model.record.network.get("members", model.records))
