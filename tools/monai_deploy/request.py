"""What one run is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

JSON_RESULT, SR_RESULT = "result.json", "result.dcm"


@dataclass(frozen=True)
class Request:
    bundle: Path
    study: Path | None
    output: Path
    named: Mapping[str, str]
    """The user's own choice of series, by sequence. A blank leaves an optional one out."""
    lesion: Mapping[str, str]
    """Those of `mask`, `mask_value`, `point_lps` and `point_ras` that were given, as in a manifest."""
    covariates: Mapping[str, str] = field(default_factory=dict)
    """By name, and as typed."""
