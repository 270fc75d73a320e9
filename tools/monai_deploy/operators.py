"""The app's steps: read the study, run the bundle, describe the result."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai.deploy.core import AppContext, ConditionType, Fragment, Image, IOType, Operator, OperatorSpec
from monai.deploy.operators.monai_bundle_inference_operator import IOMapping, MonaiBundleInferenceOperator

from lesionkit.errors import UserError
from lesionkit.files import write_json
from lesionkit.imaging.loading import LoadImagesd, as_tensor
from lesionkit.models import TrainedModel
from lesionkit.shipping.predictor import described
from tools.monai_deploy.report import NOTICE, report_text, selected_for_sr
from tools.monai_deploy.series import Series


@dataclass(frozen=True)
class Parcel:
    """A mapping on its way between operators. In a bare one, Holoscan would strip the tensors of their affines."""

    data: Mapping[str, Any]


class ReadStudyOperator(Operator):
    def __init__(
        self, fragment: Fragment, *args: Any, chosen: Mapping[str, Series], lesion: Mapping[str, Any], **kwargs: Any
    ) -> None:
        self.chosen, self.lesion = chosen, lesion
        super().__init__(fragment, *args, **kwargs)

    def setup(self, spec: OperatorSpec) -> None:
        spec.output("image")
        spec.output("companions")

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        case = dict(self.lesion)
        for sequence, series in self.chosen.items():
            try:
                case[sequence] = as_tensor(series.read())
            except UserError as error:
                raise UserError(f"{sequence}: {error}") from None
        case = LoadImagesd(list(self.chosen))(case)  # The mask is still a path.
        first = case.pop(next(iter(self.chosen)))
        op_output.emit(Image(first.numpy(), dict(first.meta)), "image")
        op_output.emit(Parcel(case), "companions")


class LesionBundleOperator(MonaiBundleInferenceOperator):
    """The stock operator has ports only for the metadata's one input. This adds the rest of a case, and its facts."""

    def __init__(self, fragment: Fragment, app_context: AppContext, name: str) -> None:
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

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        self.companions = op_input.receive("companions")
        super().compute(op_input, op_output, context)
        op_output.emit(self.facts, "facts")

    def pre_process(self, data: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        # The whole Compose, as the stock method would give a transform that is no MapTransform one tensor at a time.
        prepared = self._preproc({**self.companions.data, **data})
        self.facts = Parcel(prepared["lesion"])
        return {"image": prepared["image"]}


class DescribeResultOperator(Operator):
    """Writes the JSON to `path`, and sends the SR writer its inputs."""

    def __init__(
        self,
        fragment: Fragment,
        model: TrainedModel,
        chosen: Mapping[str, Series],
        lesion: Mapping[str, Any],
        path: Path,
        name: str,
    ) -> None:
        self.model, self.chosen, self.lesion, self.path = model, chosen, lesion, path
        super().__init__(fragment, name=name)

    def setup(self, spec: OperatorSpec) -> None:
        spec.input("pred")
        spec.input("facts")
        for port in ("text", "study_selected_series_list"):
            spec.output(port).condition(ConditionType.NONE)  # Without DICOM, nothing receives them.

    def compute(self, op_input: Any, op_output: Any, context: Any) -> None:
        result = described(self.model, op_input.receive("pred"), op_input.receive("facts").data) | {
            "series": {sequence: series.summary() for sequence, series in self.chosen.items()},
            "lesion": self.lesion,
            "bundle": self.model.record["bundle"],
            "notice": NOTICE,
        }
        write_json(self.path, result)
        if selected := selected_for_sr(self.chosen):
            op_output.emit(selected, "study_selected_series_list")
            op_output.emit(report_text(result, self.chosen), "text")
