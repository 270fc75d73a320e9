"""Finding stage 1, judging whether it is fit to build on, and taking its encoders."""

import shlex
from pathlib import Path

from lesionkit.bundle_folders import STAGE1
from lesionkit.errors import UserError
from lesionkit.findings import warn
from lesionkit.models import TrainedModel
from lesionkit.networks.code_encoder import COLLAPSED_BELOW, CodeEncoder
from lesionkit.spec.declaration import Declaration
from lesionkit.workflows.sources import Source
from torch import Tensor, nn


class Stage1(Source):
    name = "stage 1"
    fixes_split = True

    def __init__(self, folder: str | Path, allow_collapsed: bool = False) -> None:
        super().__init__(Path(folder).resolve())
        self.allow_collapsed = allow_collapsed

    def advice(self, part: str) -> str:
        options = f"--manifest YOUR_MANIFEST --model_dir {shlex.quote(str(self.folder))}"
        command = f"\n  lesionkit run {STAGE1}"
        if part.startswith("domain_"):
            return f"Train a stage 1 for each domain:{command} domain_shift {options}"
        return (
            f"Train stage 1 on the same manifest and fold, or point --stage1_dir at one that was:"
            f"{command} training {options} --fold {part.removeprefix('fold_')}\n"
            "For a cross_validation of stage 2, run stage 1's cross_validation."
        )

    def model(self, part: str) -> TrainedModel:
        model = super().model(part)
        if model.record.bundle != STAGE1:
            raise UserError(f"stage1_dir holds a model of {model.record.bundle}. {self.advice(part)}")
        if part.startswith("domain_") and model.record.part not in (part, ""):
            raise UserError(f"Stage 1 was not trained on the source domain alone. {self.advice(part)}")
        return model

    def require_fit(self, part: str) -> None:
        record = self.model(part).record
        codes, used = record.settings["codes"], (record.validation or {})["codes_used"]
        if min(used.values()) >= COLLAPSED_BELOW * codes:
            return
        tally = ", ".join(f"{sequence} uses {count} of {codes} codes" for sequence, count in used.items())
        if not self.allow_collapsed:
            raise UserError(
                f"Stage 1's codebook has collapsed: {tally}. Train it again without the paper overlay, "
                f"and with --overwrite true. {self.advice(part)}"
            )
        warn("Stage 1's codebook has collapsed. Going on, as allow_collapsed_codebook is set.", [tally])

    def load_into(self, network: nn.Module, model: TrainedModel, declaration: Declaration, image: Tensor) -> None:
        weights = model.weights()
        for index, encoder in enumerate(module for module in network.modules() if isinstance(module, CodeEncoder)):
            prefix = f"autoencoders.{index}.encoder."
            own = {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
            encoder.load_state_dict(own, strict=True)
