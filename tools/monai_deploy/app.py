"""The MONAI Deploy application, and one run of it."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from lesionkit.files import read_json
from lesionkit.workflows.config import Config
from monai.deploy.conditions import CountCondition
from monai.deploy.core import AppContext, Application, Model
from monai.deploy.operators.dicom_text_sr_writer_operator import DICOMTextSRWriterOperator
from monai.deploy.operators.dicom_utils import ModelInfo
from pydicom.uid import generate_uid

from tools.monai_deploy.operators import DescribeResultOperator, LesionBundleOperator, ReadStudyOperator
from tools.monai_deploy.plan import plan_run
from tools.monai_deploy.report import selected_for_sr
from tools.monai_deploy.request import JSON_RESULT, SR_RESULT, Request
from tools.monai_deploy.series import Series


class DeployApp(Application):
    """Classifies one lesion, and leaves its results in `folder`."""

    def __init__(self, request: Request, bundle: Config, chosen: Mapping[str, Series], folder: Path) -> None:
        self.request, self.bundle, self.chosen, self.folder = request, bundle, chosen, folder
        super().__init__(["lesionkit"])  # Holoscan would otherwise take our command line for its own.

    def compose(self) -> None:
        read = ReadStudyOperator(self, CountCondition(self, 1), chosen=self.chosen, request=self.request, name="read")
        infer = LesionBundleOperator(self, self._context(), self.bundle, next(iter(self.chosen)), name="infer")
        describe = DescribeResultOperator(
            self, self.bundle["model"], self.chosen, self.request, self.folder / JSON_RESULT, name="describe"
        )
        self.add_flow(read, infer, _ports("image", "companions"))
        self.add_flow(infer, describe, _ports("pred", "facts"))
        if selected_for_sr(self.chosen):
            self.add_flow(describe, self._sr_writer(), _ports("text", "study_selected_series_list"))

    def _context(self) -> AppContext:
        """With the runner's own network, its checksum verified. Left alone, the SDK trusts any model.ts it finds."""
        context = AppContext({"model": str(self.request.bundle)})
        context.models = Model(str(self.request.bundle))
        context.models.predictor = self.bundle["network"]
        return context

    def _sr_writer(self) -> DICOMTextSRWriterOperator:
        metadata = read_json(self.request.bundle / "configs" / "metadata.json")
        uid = generate_uid(entropy_srcs=[record.weights_sha256 for record in self.bundle["model"].records])
        return DICOMTextSRWriterOperator(
            self,
            output_folder=self.folder,
            model_info=ModelInfo("lesionkit", self.bundle["bundle_name"], metadata["version"], uid),
            custom_tags={"SpecificCharacterSet": "ISO_IR 192"},  # The SDK's Latin-1 would garble other names.
            name="write_sr",
        )


def _ports(*names: str) -> set[tuple[str, str]]:
    return {(name, name) for name in names}


def classify(request: Request) -> str:
    """Run the app, move its results into place once all are whole, and return the JSON."""
    request, bundle, chosen = plan_run(request)
    request.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=request.output, prefix=".partial") as scratch:
        DeployApp(request, bundle, chosen, Path(scratch)).run()
        for report in Path(scratch).glob("*.dcm"):
            report.replace(request.output / SR_RESULT)
        return Path(scratch, JSON_RESULT).replace(request.output / JSON_RESULT).read_text().strip()
