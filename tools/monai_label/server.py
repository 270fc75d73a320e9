"""Running Label's own web app, with safe defaults and plain errors."""

import gc
import json
import os
import signal
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import uvicorn
from fastapi import Request
from fastapi.responses import JSONResponse
from lesionkit.bundle_folders import bundle_folder
from lesionkit.errors import UserError
from monailabel.config import settings
from monailabel.interfaces.utils.app import app_instance
from monailabel.utils.async_tasks.task import AsyncTask
from monailabel.utils.others.generic import init_log_config


def serve(
    studies: Path,
    bundles: Sequence[str],
    work_dir: Path,
    host: str,
    port: int,
    device: str | None,
    segmenter: Path | None,
) -> None:
    uploads = tempfile.TemporaryDirectory(prefix="lesionkit-uploads-")
    tempfile.tempdir = uploads.name  # Label saves each upload as a temporary file, and passes on only its path.
    conf = {"bundles": [str(bundle_folder(bundle)) for bundle in bundles], "device": device, "uploads": uploads.name}
    conf["segmenter"] = str(segmenter.expanduser().absolute()) if segmenter else None
    _configure(APP_DIR=str(work_dir), STUDIES=str(studies), APP_CONF=conf, SERVER_PORT=port)
    app_instance().load_models()

    # By default, Label lets any web page that the user has open read its answers, scans included.
    settings.MONAI_LABEL_CORS_ORIGINS = settings.MONAI_LABEL_CORS_ORIGINS or [f"http://{host}:{port}"]
    from monailabel.app import app  # Importing it reads the settings.

    app.add_exception_handler(UserError, _bad_request)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # So that no training outlives the server.
    gc.freeze()  # Otherwise a request now and then waits while the collector walks torch and MONAI.
    try:
        uvicorn.run(app, host=host, port=port, log_config=init_log_config(None, str(work_dir), "app.log"))
    finally:
        AsyncTask.stop("train")
        uploads.cleanup()


def _configure(**values: object) -> None:
    """For this process, and through the environment for the one that Label starts to train."""
    for name, value in values.items():
        setattr(settings, f"MONAI_LABEL_{name}", value)
        os.environ[f"MONAI_LABEL_{name}"] = value if isinstance(value, str) else json.dumps(value)


def _bad_request(request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_code=400)
