"""What the model is: its network, or its features, and how `auto` chose between them."""

from collections import Counter

from lesionkit.errors import in_words
from lesionkit.imaging.features.regions import SURROUNDINGS_MM
from lesionkit.learners.combined import SIGNIFICANCE_LEVEL
from lesionkit.paper.methods.data import members
from lesionkit.paper.prose import author, counted, paragraph, plain, span
from lesionkit.paper.study import ScoredStudy
from lesionkit.spec.names import Spec

_PUBLISHED_ENCODERS = {"facebook/dinov2-": " [@dinov2]", "timm/": ""}
"""Any other name could be a folder's."""
_VARIVITS = ("varivit", "varivit_idh", "varivit_tumor_type", "relative_vit")
_OUTLINES = {
    **dict.fromkeys(_VARIVITS, "VariViT, a 3D vision transformer for crops of several sizes [@varivit]"),
    "pix2struct": "a 3D version of Pix2Struct's vision encoder [@pix2struct]",
    "resnet18": "a 3D ResNet-18 [@resnet]",
    "resnet50": "a 3D ResNet-50 [@resnet]",
    "vit3d": "a 3D vision transformer [@vit]",
    "hybrid_vit": "a 3D ResNet-26 [@resnet] followed by a vision transformer [@vit]",
    "code_transformer": "a transformer with one stream for each sequence and cross-attention between them [@prostate]",
}
_POOLINGS = {
    "class_token": "the class token",
    "mean": "the mean of the patch tokens",
    "middle": "a mean of the patch tokens that favours the middle of the crop",
}
_POSITIONS = {
    "independent_positions": "a fixed table for each crop size",
    "interpolated_positions": "one table, interpolated to each crop size",
}


def member(study: ScoredStudy) -> Spec:
    network = study.content.model.record.network
    return network.get("members", [network])[0]


def model(study: ScoredStudy) -> list[str]:
    spec, records = member(study), study.content.model.records
    parameters = span(record.training.parameters for record in records)
    if spec.get("_name_") == "combined":
        kinds = [_features(study, spec), _network(spec["trained"]), _shares(study)]
    else:
        kinds = [_features(study, spec) if spec.get("_name_") == "features" else _network(spec)]
    ensemble = f"The probabilities of {members(study)} such models, one from each fold, were averaged."
    return [
        *kinds,
        paragraph(
            f"One model had {parameters} fitted parameters.",
            ensemble if members(study) > 1 else "Each prediction came from one such model, with no ensemble of folds.",
            "Probabilities were averaged over flipped copies of the crop." if study.settings.flip_averaging else "",
        ),
    ]


def _features(study: ScoredStudy, spec: Spec) -> str:
    groups = [
        f"{spec['measurements']} measurements of the lesion's shape, and of its intensities and edges relative to the "
        f"tissue {span(SURROUNDINGS_MM, 'g')} mm outside it"
    ]
    if encoder := spec["encoder"]:
        name = str(study.content.settings.get("encoder"))
        known = [f"{plain(name)}{cite}" for start, cite in _PUBLISHED_ENCODERS.items() if name.startswith(start)]
        unknown = author("name and cite it, and say whether it was trained on any of these patients")
        groups.append(
            f"the slices' description by a frozen, pretrained vision transformer of {encoder['depth']} blocks and "
            f"width {encoder['width']} ({known[0] if known else unknown}), averaged over the lesion"
        )
    if spec["levels"]:
        groups.append("the covariates")
    return f"A linear model read {counted(len(groups), 'group')} of features: {'; '.join(groups)}."


def _network(spec: Spec) -> str:
    if spec.get("_name_") == "with_covariates":
        return (
            f"{_network(spec['network'])} A linear layer, trained with the network, combined its outputs with the "
            "standardised covariates and their products."
        )
    if (name := spec.get("_name_")) not in _OUTLINES:
        return author("describe your own network.")
    forms = {"depth": "{} blocks", "heads": "{} attention heads", "width": "a width of {}"}
    sizes = [form.format(spec[key]) for key, form in forms.items() if key in spec]
    sizes += [f"patches of {spec['patch_size']}³ voxels"] if "patch_size" in spec else []
    if name in ("resnet18", "resnet50"):
        sizes = [f"{spec['width'] // (6 if name == 'resnet18' else 4)} channels in its first stage"]
    details = _of_varivit(spec) if name in _VARIVITS else _of_codes(spec) if name == "code_transformer" else ""
    return paragraph(f"The network was {_OUTLINES[name]}" + (f", with {in_words(sizes)}." if sizes else "."), details)


def _of_varivit(spec: Spec) -> str:
    if spec["_name_"] == "relative_vit":
        positions = "a learned table of offsets, added to the attention scores"
    elif own := spec.get("positions"):
        positions = _POSITIONS.get(own.get("_name_"), author("describe your own encoding"))
        positions += " and learned" if own.get("learned") else ""
    else:
        positions = "the middle part of one fixed sine-cosine table"
    pooling = _POOLINGS[spec.get("pooling", "class_token")]
    return f"Positions were encoded by {positions}. The classification head read {pooling}."


def _of_codes(spec: Spec) -> str:
    codebook = f"a codebook of {spec['codes']} entries" if "codes" in spec else "a codebook"
    quantised = f"quantised to {codebook}" if spec.get("quantize", True) else "not quantised"
    changes = {
        "unit_scale": "the tokens were standardised",
        "look_at_center": "cross-attention had a fixed bias towards the middle of the crop",
    }
    own = [words for key, words in changes.items() if spec.get(key, True)]
    return paragraph(
        f"Its tokens were the outputs of the frozen encoder of a vector-quantised autoencoder [@vqvae] for each "
        f"sequence, {quantised}.",
        f"Unlike in the published method, {in_words(own)}." if own else "",
    )


def _shares(study: ScoredStudy) -> str:
    networks = [one for r in study.content.model.records for one in r.network.get("members", [r.network])]
    shares = Counter(one["share"] for one in networks)
    folds = in_words(f"{share:g} in {counted(count, 'fold')}" for share, count in sorted(shares.items()))
    return f"The two models' probabilities were averaged, with a weight for the network of {folds}."


def selection(study: ScoredStudy) -> list[str]:
    return [_auto(study), author("say how the settings were chosen, and how many others were tried on these patients.")]


def _auto(study: ScoredStudy) -> str:
    shares = study.metrics.get("auto", {}).get("network_share")
    if not shares and member(study).get("_name_") != "combined":
        alone = "The automatic choice of model had only the linear model as a candidate, so nothing was selected."
        return alone if "auto" in study.metrics else ""
    return paragraph(
        "The linear model and a network were both candidates. In each fold, they were compared on the network's "
        "validation patients, to whom neither had been fitted. The network got half or all of the weight only if that "
        f"lowered those patients' Brier score (one-sided paired t test, P < {SIGNIFICANCE_LEVEL:g}). The linear model "
        "was then fitted again, to all patients outside the test fold.",
        (
            "The network got no weight in any fold, so the results are those of the linear model."
            if shares and not any(shares.values())
            else ""
        ),
    )
