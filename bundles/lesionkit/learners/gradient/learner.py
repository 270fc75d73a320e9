"""The learner of the papers' networks: the config's own trainer, built anew for each model."""

import copy
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import torch
from ignite.engine import Events
from lesionkit.cohort.folds import patient_counts
from lesionkit.compute.devices import device_name, peak_gpu_gb
from lesionkit.compute.evaluator import to_numpy
from lesionkit.errors import UserError
from lesionkit.learners.calibration import calibrate
from lesionkit.learners.gradient.handlers import diverged
from lesionkit.learners.gradient.probe import cost_of_training
from lesionkit.learners.gradient.resume import PRETRAINING, resume
from lesionkit.learners.gradient.start import spec_of_start
from lesionkit.learners.gradient.trainer import FastTrainer
from lesionkit.learners.gradient.turns import train_in_turns
from lesionkit.learners.gradient.warm_start import fit_head, refit_batch_norms
from lesionkit.learners.learner import Assignment, Cost, Fitted, Learner, Opening
from lesionkit.networks.fusion import image_network
from lesionkit.networks.head import copy_all_but_head, find_head
from lesionkit.spec.names import Spec
from lesionkit.spec.record import Calibration, TrainingSummary
from torch import nn


class Engines(Protocol):
    """Builds the config's entries for one assignment."""

    @property
    def pretrains(self) -> bool: ...

    @property
    def starts_warm(self) -> bool: ...

    def network_spec(self) -> Spec: ...

    def trainer(self, assignment: Assignment, pretraining: bool = False) -> FastTrainer: ...


class GradientLearner(Learner):
    """`folds_at_once` of a study's models share the GPU. With 0, as many as fit."""

    name = "gradient"

    def __init__(
        self,
        engines: Engines,
        device: torch.device,
        calibration: bool = False,
        folds_at_once: int = 1,
        cuda_graph: bool = True,
    ) -> None:
        self.engines, self.device, self.calibration = engines, torch.device(device), calibration
        self.at_once = folds_at_once or int(self.device.type != "cuda" or not cuda_graph)

    def fit(self, assignment: Assignment) -> Fitted:
        trainer = self._trainer(assignment)
        trainer.run()
        return self.fitted(trainer, assignment)

    def cost(self, trial: Assignment, cases: int, trained: int, models: int) -> Cost:
        one = cost_of_training(self.engines.trainer(trial), trained)
        return replace(one, seconds=one.seconds * models * (1 + self.engines.pretrains))

    def _keep_deadline(self) -> None:
        if time.monotonic() > self.deadline:
            raise UserError("It ran out of time. Give more --minutes, with --overwrite true.")

    def fit_each(self, openings: Sequence[Opening]) -> None:
        at_once = self.at_once if len(openings) > 1 else 1

        def turns(opening: Opening) -> Iterator[FastTrainer]:
            with opening() as assignment:
                trainer = self._trainer(assignment)
                if at_once != 1:  # Another fold's stream must never read a crop that is still on its way.
                    trainer.data_loader.store.fill(assignment.val)
                yield from trainer.run_in_turns(alone=at_once == 1)
                assignment.keep(self.fitted(trainer, assignment))

        train_in_turns(map(turns, openings), self.device, at_once)

    def _trainer(self, assignment: Assignment, pretraining: bool = False) -> FastTrainer:
        """Ready to run: with the weights of its sources, or as it was when it was interrupted."""
        torch.manual_seed(assignment.seed)
        trainer = self.engines.trainer(assignment, pretraining)
        trainer.run_key, trainer.later_models = assignment.run_key, assignment.later
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._keep_deadline)
        if resume(trainer, assignment.folder, assignment.overwrite) or pretraining:
            return trainer
        if self.engines.pretrains:
            self._pretrain(trainer, assignment)
        if self.engines.starts_warm and assignment.declaration.classes:
            started = time.perf_counter()
            refit_batch_norms(trainer.network, trainer.data_loader)
            fit_head(trainer.network, assignment, _class_weights(trainer, assignment))
            trainer.pretraining_seconds += time.perf_counter() - started
        return trainer

    def _pretrain(self, trainer: FastTrainer, assignment: Assignment) -> None:
        """Train a twin with the entries that `pretraining` replaces, and start from all but its last layer."""
        images_alone = replace(assignment.declaration, covariates=())
        train = assignment.train.subset(assignment.train.data, images_alone)
        puzzle = replace(assignment, train=train, val=train.subset(()), declaration=images_alone)
        puzzle = replace(puzzle, folder=assignment.folder / PRETRAINING, part=f"{assignment.part}_{PRETRAINING}")
        twin = self._trainer(puzzle, pretraining=True)
        twin.run()
        _require_weights(twin)
        copy_all_but_head(twin.network.state_dict(), image_network(trainer.network), train[0]["image"])
        trainer.pretraining_seconds = twin.seconds

    def fitted(self, trainer: FastTrainer, assignment: Assignment, network: nn.Module | None = None) -> Fitted:
        """The best epoch's model. It is made of the trainer's network, or of a copy that is given."""
        _require_weights(trainer)
        network = (network or trainer.network).eval()
        if trainer.best_weights:
            network.load_state_dict(trainer.best_weights)
        weights = _class_weights(trainer, assignment)
        calibration = _calibrate(network, assignment, weights) if self.calibration else None
        training = TrainingSummary(
            device=device_name(self.device),
            precision=str(trainer.precision).removeprefix("torch."),
            parameters=sum(one.numel() for one in network.parameters() if one.requires_grad),
            seconds=trainer.seconds,
            epochs=len(trainer.history),
            peak_gpu_gb=peak_gpu_gb(self.device),
            diverged=diverged(trainer.history[-1]),
            too_few_to_choose=trainer.too_few_to_choose,
            best=dict(trainer.best),
            history=[dict(epoch) for epoch in trainer.history],
        )
        spec = spec_of_start(self.engines.network_spec(), assignment.declaration)
        return Fitted(network, spec, training, calibration, None if calibration else weights)


def _class_weights(trainer: FastTrainer, assignment: Assignment) -> list[float]:
    weights = getattr(trainer.loss_function, "weight", None)
    return [1.0] * len(assignment.declaration.classes) if weights is None else weights.tolist()


def _require_weights(trainer: FastTrainer) -> None:
    if diverged(trainer.history[-1]) and not trainer.best_weights:
        raise divergence(len(trainer.history), "No model was saved")


def divergence(epoch: int, kept: str) -> UserError:
    return UserError(
        f"The loss became NaN in epoch {epoch}, so training stopped. {kept}. "
        "Try a lower --learning_rate, or --precision fp32."
    )


def _calibrate(network: nn.Module, assignment: Assignment, weights: Sequence[float]) -> Calibration:
    head = find_head(network, assignment.val[0]["image"])
    if head is None or head.bias is None:
        raise UserError("Calibration needs a network that ends in a Linear with a bias. Use --calibration false.")
    batches = assignment.evaluator(network, assignment.val).for_each_batch(lambda out: (out["pred"], out["label"]))
    logits, labels = map(to_numpy, zip(*batches, strict=True))
    patients = patient_counts(assignment.val.data)
    by_class = {name: patients[name] for name in assignment.declaration.classes}
    return calibrate(head, logits, labels.astype(int), weights, by_class)


class SaveModel:
    """Where MONAI drives the trainer itself, as it does in each round of federated learning, store each run's model."""

    def __init__(self, learner: GradientLearner, assignment: Assignment) -> None:
        self.learner, self.assignment, self.loads = learner, assignment, 0

    def attach(self, trainer: FastTrainer) -> None:
        def count_load(network: nn.Module, _: object) -> None:
            self.loads += network is trainer.network

        trainer.network.register_load_state_dict_post_hook(count_load)
        trainer.add_event_handler(Events.COMPLETED, self)

    def __call__(self, trainer: FastTrainer) -> None:
        fitted = self.learner.fitted(trainer, self.assignment, copy.deepcopy(trainer.network))
        self.assignment.keep(replace(fitted, has_outside_weights=self.loads > 0))
