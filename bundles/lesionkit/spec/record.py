"""All that is stored of a model but its weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from lesionkit.spec.declaration import Declaration
from lesionkit.spec.input_profile import InputProfile
from lesionkit.spec.names import Spec

FORMAT_VERSION = 2
SPECIFICITIES = tuple(percent / 100 for percent in range(50, 100))

Epoch = dict[str, int | float | None]
"""Its figures by name, such as `train_loss`."""


@dataclass(frozen=True)
class TrainingSummary:
    device: str
    precision: str
    parameters: int
    seconds: float
    cases: dict[str, int] = field(default_factory=dict)
    epochs: int = 0
    peak_gpu_gb: float | None = None
    diverged: bool = False
    too_few_to_choose: bool = False
    best: Epoch = field(default_factory=dict)
    history: list[Epoch] = field(default_factory=list)


@dataclass(frozen=True)
class Calibration:
    temperature: float
    temperature_fitted: bool
    prior_shift: list[float]


@dataclass(frozen=True)
class PlainModel:
    """A logistic regression. Its logits are `weight` × (inputs − `center`) + `bias`, and a blank is at the centre."""

    center: list[float]
    weight: list[list[float]]
    bias: list[float]
    prior: list[float]


@dataclass(frozen=True)
class Thresholds:
    by_class: list[list[float]]
    """For each class against the rest, the probability that gave each of `SPECIFICITIES` on the training side."""
    cases: list[int]
    """For each class, how many cases of the other classes that rests on."""


@dataclass(frozen=True)
class Lineage:
    """Hashes of what shaped the weights, also through the models that they build on."""

    seen: list[str]
    complete: bool


@dataclass(frozen=True)
class PatientList(Lineage):
    roles: dict[str, str]
    folds: dict[str, int]


@dataclass(frozen=True)
class Making:
    """How a model was trained. Those that build on it keep this, as their Methods section needs it."""

    bundle: str
    settings: Mapping[str, Any]
    components: Mapping[str, Any]
    training: TrainingSummary
    calibration: Calibration | None
    builds_on: "list[Making] | None"


@dataclass(frozen=True)
class ModelRecord:
    bundle: str
    part: str
    """Which of its study's models it is, such as `fold_2`. A packed model has none."""
    finished_at: str
    declaration: Declaration
    learner: str
    network: Spec
    preprocessing: Spec
    settings: Mapping[str, Any]
    """The config's plain entries, to show and to build on. Nothing is built from them."""
    components: Mapping[str, Any]
    """The config's entries that overlays replaced, as written."""
    versions: dict[str, str]
    training: TrainingSummary
    scans: Lineage
    patients: PatientList | None = None
    """None where the list did not come with the model."""
    groups: tuple[str, ...] = ()
    input_profile: InputProfile | None = None
    calibration: Calibration | None = None
    training_prior: list[float] = field(default_factory=list)
    operating_point: list[float] = field(default_factory=list)
    thresholds: Thresholds | None = None
    comparators: dict[str, list[PlainModel]] = field(default_factory=dict)
    """Plain models that were fitted to the same cases. A packed ensemble has each fold's."""
    validation: Mapping[str, Any] | None = None
    """The scores by which a model without classes is judged fit to build on."""
    name: str = ""
    scores: Mapping[str, Any] | None = None
    """A pack keeps the name and scores of the model that it was made from."""
    builds_on: list[Making] | None = None
    """Its stage 1, its initial model, or the network that `auto` combined. None where that was not recorded."""
    weights_sha256: str = ""
    format_version: int = FORMAT_VERSION

    @property
    def making(self) -> Making:
        training = replace(self.training, history=[])
        return Making(self.bundle, self.settings, self.components, training, self.calibration, self.builds_on)
