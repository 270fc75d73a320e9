"""How the model was fitted and calibrated, and how its probabilities became decisions."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from lesionkit.augmentation.brain import AugmentBrain
from lesionkit.augmentation.prostate import AugmentProstate
from lesionkit.bundle_folders import STAGE1, find_bundle
from lesionkit.compute.loader import HIDDEN_SHARE
from lesionkit.errors import in_words
from lesionkit.files import read_json
from lesionkit.learners.calibration import PATIENTS_FOR_TEMPERATURE
from lesionkit.learners.features.ridge import INNER_FOLDS
from lesionkit.paper.methods.data import members
from lesionkit.paper.prose import author, counted, names, paragraph, plain, span
from lesionkit.paper.study import ScoredStudy
from lesionkit.spec.record import Making

_FEATURES = (
    "Features were standardised on the training set. Each group got a ridge-penalised logistic regression in which "
    "the classes weighed equally, with a fixed penalty, so no hyperparameter was tuned. The groups' logits were "
    f"added, with weights and an intercept that a {INNER_FOLDS}-fold cross-validation within the training patients "
    "calibrated."
)
_DESCRIBED = {"network_def", "preprocessing", "learner", "augmentation", "objective", "pretraining", "initial_weights"}
_PRECISIONS = {"float32": "single precision", "fp32": "single precision"}

Entry = Mapping[str, Any]


def training(study: ScoredStudy) -> list[str]:
    record, makings = study.content.model.record, [one.making for one in study.content.model.records]
    if record.learner == "features":
        fitting = [_FEATURES]
    elif record.learner == "combined":
        networks = [one.builds_on[0] for one in makings if one.builds_on]
        unknown = author("the model does not record how its network was trained. See its training run's methods.md.")
        fitting = [_FEATURES, *(_gradient(networks) if len(networks) == len(makings) else [unknown])]
    elif record.learner == "gradient":
        fitting = _gradient(makings)
    else:
        fitting = [author(f"describe your own learner, {plain(record.learner)}.")]
    packed = members(study) > len(makings)
    first_only = "These figures are those of the ensemble's first model." if packed else ""
    return [*fitting, first_only, _operating_point(study)]


def _gradient(makings: Sequence[Making]) -> list[str]:
    """One for each of a study's models. They share their settings."""
    first = makings[0]
    entries = read_json(find_bundle(first.bundle) / "configs" / "train.json") | dict(first.components)
    own = [name for name in first.components if name not in _DESCRIBED]
    weights = " weighted by the inverse of the classes' frequencies" if "weight" in entries["loss"] else ""
    loss = "" if "loss" in own else f" The loss was cross-entropy{weights}."
    return [
        paragraph(_start(first), _pretraining(entries["pretraining"])),
        paragraph(
            _schedule(makings, own) + loss,
            _objective(entries["objective"]),
            _augmentation(entries["augmentation"]),
            (
                f"Optional sequences ({names(optional)}) were each hidden at random (probability {HIDDEN_SHARE:g})."
                if (optional := first.settings.get("optional_sequences"))
                else ""
            ),
            author(f"you replaced {names(own)}. Describe that, and check this section.") if own else "",
        ),
        paragraph(_epoch(makings), _calibration(makings)),
    ]


def _start(making: Making) -> str:
    if outside := making.components.get("initial_weights"):
        origin = plain(outside["from"][3:]) if outside["from"].startswith("hf:") else author("name and cite them")
        return (
            f"The network started from pretrained weights ({origin}; SHA-256 {plain(outside['sha256'][:12])}), with "
            "any 2D kernels extended to 3D. Its head was first fitted by ridge regression on the training set's frozen "
            f"features. Each block's learning rate was {_number(making, 'layer_decay')} times that of the next."
        )
    if making.builds_on is None:
        return author("the model does not record what its weights started from, such as a stage 1. Say so here.")
    if not making.builds_on:
        return "The network started from random weights."
    if (source := making.builds_on[0]).bundle != STAGE1:
        return "The network was fine-tuned from an earlier model. " + author("describe that model and its patients.")
    revived = " Rarely used codes were drawn again during training." if source.settings.get("revive_codes") else ""
    return (
        "In a first stage, the autoencoders learnt to reconstruct the crops, without labels. The loss was the mean "
        f"squared error, the codebook loss and {_number(source, 'commitment')} times the commitment loss. "
        f"{_schedule([source], source.components)}{revived} In the second stage, the transformer started from random "
        "weights."
    )


def _schedule(makings: Sequence[Making], own: Collection[str]) -> str:
    settings, summary = makings[0].settings, makings[0].training
    precision = _PRECISIONS.get(summary.precision, f"mixed precision ({plain(summary.precision)})")
    batches = "batches of one crop size, of up to" if settings.get("batching") == "cbs" else "batches of"
    run = (
        f"Training ran for {counted(max(one.training.epochs for one in makings), 'epoch')}, in {batches} "
        f"{_number(makings[0], 'batch_size')} lesions, in {precision} on {_device(summary.device)}."
    )
    if "optimizer" in own or "schedule" in own or not {"decoupled_decay", "warmup", "cosine_decay"} <= settings.keys():
        return f"{run} {author('describe the optimiser and its schedule.')}"
    optimizer = "AdamW [@adamw], with a weight decay" if settings["decoupled_decay"] else "Adam, with an L2 penalty"
    warmup = f", after a linear warm-up over {settings['warmup']:.0%} of the updates" if settings["warmup"] else ""
    decay = ", and fell along a cosine" if settings["cosine_decay"] else ""
    return (
        f"{run} The optimiser was {optimizer} of {_number(makings[0], 'weight_decay')}. The learning rate was "
        f"{_number(makings[0], 'learning_rate')}{warmup}{decay}."
    )


def _number(making: Making, setting: str) -> str:
    """A setting that was given as an expression has no value in the record."""
    return f"{making.settings[setting]:g}" if setting in making.settings else author(f"give `{setting}`")


def _device(name: str) -> str:
    return "a CPU" if name.startswith("cpu") else plain(name)


def _target(entry: Any) -> str:
    target = entry.get("_target_", "") if isinstance(entry, Mapping) else ""
    return target.rpartition(".")[2] if target.startswith("lesionkit.") else ""


def _arguments(component: Callable[..., Any], entry: Entry) -> dict[str, Any] | None:
    """None if one is an expression, whose value was not recorded."""
    parameters = inspect.signature(component).parameters
    found = {name: entry.get(name, one.default) for name, one in parameters.items() if name != "voxel_mm"}
    return None if any(mark in repr(list(found.values())) for mark in "@$%") else found


def _augmentation(entry: Any) -> str:
    if not entry:
        return "There was no augmentation."
    if _target(entry) == "AugmentBrain" and (own := _arguments(AugmentBrain, entry)):
        return (
            f"Every training crop was augmented by zoom (±{own['zoom']:.0%}), rotation (±{own['degrees']:g}° about "
            f"each axis), Gaussian noise (SD up to {own['noise']:g}), gamma (log γ within ±{own['log_gamma']:g}), "
            f"blur (σ {span(own['blur_mm'], 'g')} mm) and in-plane flips (probability {own['flip_chance']:g})."
        )
    if _target(entry) == "AugmentProstate" and (own := _arguments(AugmentProstate, entry)):
        return (
            f"Training crops were augmented by in-plane rotation (±{own['degrees']:g}°) and flips "
            f"(probability {own['flip_chance']:g})."
        )
    if _target(entry) == "BigAug":
        return (
            "Training crops were augmented by stacked changes of sharpness, noise, brightness, contrast, intensity, "
            "rotation, zoom and shape [@bigaug]."
        )
    return author("describe your own augmentation.")


def _objective(entry: Any) -> str:
    known = {"match_labels": "", "AdversarialObjective": "It also covered an adversarial example of each crop [@ddn]."}
    return known.get(_target(entry), author("describe your own objective."))


def _pretraining(entry: Any) -> str:
    if isinstance(entry, Mapping) and _target(entry.get("objective")) == "JigsawObjective":
        return "It first learnt to solve jigsaw puzzles of the training crops [@jigen], for as many epochs again."
    return author("describe your own pretraining.") if entry else ""


def _in_models(count: int, makings: Sequence[Making]) -> str:
    return "" if count == len(makings) else f" in {count} of the {counted(len(makings), 'model')}"


def _epoch(makings: Sequence[Making]) -> str:
    chosen = [int(one.training.best.get("epoch") or 0) for one in makings if not one.training.too_few_to_choose]
    last = len(makings) - len(chosen)
    return paragraph(
        (
            f"The epoch with the highest validation AUC was kept{_in_models(len(chosen), makings)} "
            f"(epoch {span(chosen)}), with ties going to the lower loss."
            if chosen
            else ""
        ),
        (
            f"The last epoch was kept{_in_models(last, makings)}, as there were too few validation patients "
            "to choose by."
            if last
            else ""
        ),
    )


def _calibration(makings: Sequence[Making]) -> str:
    if not makings[0].calibration:
        return "The network's probabilities were not calibrated."
    fitted = [own.temperature for one in makings if (own := one.calibration) and own.temperature_fitted]
    skewed = any(abs(shift) > 1e-9 for one in makings if one.calibration for shift in one.calibration.prior_shift)
    rest = len(makings) - len(fitted)
    return paragraph(
        "The shift that the class weights cause was then taken out of the logits." if skewed else "",
        (
            f"A temperature ({span(fitted, '.2f')}) was fitted on the validation set{_in_models(len(fitted), makings)} "
            "[@temperature]."
            if fitted
            else ""
        ),
        (
            f"No temperature was fitted{_in_models(rest, makings)}, as a class had fewer than "
            f"{PATIENTS_FOR_TEMPERATURE} validation patients."
            if rest
            else ""
        ),
    )


def _operating_point(study: ScoredStudy) -> str:
    points, classes = list(study.metrics["operating_points"].values()), study.classes
    rule = study.content.settings.get("operating_point")
    if rule == "argmax":
        return "The predicted class was the most probable one."
    record = study.content.model.record
    as_weighted = "" if record.calibration or record.learner != "gradient" else ", as the loss weighted them"
    origin = f"the class's share of the training lesions{as_weighted}."
    origin = origin if rule == "prior" else "set beforehand. " + author("say how.")
    values = [span((point[number] for point in points), ".3f") for number in range(len(classes))]
    if len(classes) == 2:
        return (
            f"A lesion was called {plain(classes[1])} if its probability was over a threshold ({values[1]}), which "
            f"was {origin}"
        )
    each = in_words(f"{value} for {plain(name)}" for value, name in zip(values, classes, strict=True))
    return f"The predicted class had the largest ratio of probability to threshold ({each}). Each one was {origin}"
