"""The app's steps: read the study, run the bundle, describe the result."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lesionkit.errors import UserError
from lesionkit.files import write_json
from lesionkit.imaging.loading import as_tensor
from lesionkit.importers.series_names import absence_notes
from lesionkit.models import TrainedModel
from lesionkit.shipping.predictor import described
from lesionkit.workflows.config import Config
from monai.deploy.core import AppContext, ConditionType, Fragment, Image, IOType, Operator, OperatorSpec
from monai.deploy.operators.monai_bundle_inference_operator import IOMapping, MonaiBundleInferenceOperator

from tools.monai_deploy.report import NOTICE, report_text, selected_for_sr
from tools.monai_deploy.request import Request
from tools.monai_deploy.series import Series


@dataclass(frozen=True)
class Parcel:
    """A mapping on its way between operators. In a bare one, Holoscan would strip the tensors of their affines."""

    data: Mapping[str, Any]


class ReadStudyOperator(Operator):
    def __init__(
        self, fragment: Fragment, *args: Any, chosen: Mapping[str, Series], request: Request, **kwargs: Any
    ) -> None:
        self.chosen, self.request = chosen, request
        super().__init__(fragment, *args, **kwargs)

    def setup(self, spec: OperatorSpec) -> None:
        spec.output("image")
        spec.output("companions")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        case: dict[str, Any] = {**self.request.lesion, **self.request.covariates}
        for sequence, series in self.chosen.items():
            try:
                case[sequence] = as_tensor(series.read())
            except UserError as error:
                raise UserError(f"{sequence}: {error}") from None
        first = case.pop(next(iter(self.chosen)))
        op_output.emit(Image(first.numpy(), dict(first.meta)), "image")
        op_output.emit(Parcel(case), "companions")


class LesionBundleOperator(MonaiBundleInferenceOperator):
    """The stock operator, with ports for the rest of a case and for its facts. `image` is the sequence `first`."""

    def __init__(self, fragment: Fragment, app_context: AppContext, bundle: Config, first: str, name: str) -> None:
        self.bundle, self.first = bundle, first
        super().__init__(
            fragment,
            app_context=app_context,
            input_mapping=[
                IOMapping("image", Image, IOType.IN_MEMORY),
                IOMapping("companions", Parcel, IOType.IN_MEMORY),
            ],
            output_mapping=[IOMapping("pred", list, IOType.IN_MEMORY), IOMapping("facts", Parcel, IOType.IN_MEMORY)],
            name=name,
        )

    def _init_config(self, config_names: Any) -> None:
        """The stock method parses the pack's own configs, which in a pack of 0.1 name code that is gone."""
        self._device, self._inferer = self.bundle["device"], self.bundle["inferer"]
        self._preproc, self._postproc = self.bundle["preprocessing"], self.bundle["postprocessing"]
        # Not the metadata's inputs: preprocessing makes the tensor `covariates`, so no port receives it.
        self._inputs, self._outputs = {"image": {"type": "image"}}, {"pred": {"type": "tuples"}}

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        self.companions = op_input.receive("companions")
        super().compute(op_input, op_output, context)
        op_output.emit(self.facts, "facts")

    def pre_process(self, data: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        case: dict[str, Any] = dict.fromkeys(self.bundle["sequences"])
        case |= {**self.companions.data, self.first: data["image"]}
        for transform in self._preproc.transforms:  # The stock method would give each one tensor at a time.
            case = transform(case)
        self.facts = Parcel(case["lesion"])
        return {name: case[name] for name in ("image", "covariates") if name in case}


class DescribeResultOperator(Operator):
    """Writes the JSON to `path`, and sends the SR writer its inputs."""

    def __init__(
        self,
        fragment: Fragment,
        model: TrainedModel,
        chosen: Mapping[str, Series],
        request: Request,
        path: Path,
        name: str,
    ) -> None:
        self.model, self.chosen, self.request, self.path = model, chosen, request, path
        super().__init__(fragment, name=name)

    def setup(self, spec: OperatorSpec) -> None:
        spec.input("pred")
        spec.input("facts")
        for port in ("text", "study_selected_series_list"):
            spec.output(port).condition(ConditionType.NONE)  # Without DICOM, nothing receives them.

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        facts = op_input.receive("facts").data
        notes = [*absence_notes(self.model.declaration.sequences, self.chosen), *facts["notes"]]
        result = described(self.model, op_input.receive("pred"), facts | {"notes": notes}) | {
            "series": {sequence: series.summary() for sequence, series in self.chosen.items()},
            "lesion": self.request.lesion,
            "covariates": self.request.covariates,
            "bundle": self.model.record.bundle,
            "notice": NOTICE,
        }
        write_json(self.path, result)
        if selected := selected_for_sr(self.chosen):
            op_output.emit(selected, "study_selected_series_list")
            op_output.emit(report_text(result, self.chosen), "text")
