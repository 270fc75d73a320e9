"""Predicting through MONAI Label and MONAI Deploy. Each installs its own venv first, which is not timed."""

import json
import socket
import statistics
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

from lesionkit.cohort.case import Case
from lesionkit.shipping.pack import pack_bundle
from lesionkit.spec.declaration import LESION_COLUMNS

from tools.benchmarks.bench import Bench, peak_gb, seconds_for
from tools.benchmarks.cohorts import BRAIN, PROSTATE, Organ, linked, model_dir, sample
from tools.benchmarks.predicting import many

_TOOLS = Path(__file__).parents[1]
_HOST = "127.0.0.1"


def _packed(bench: Bench, organ: Organ) -> Path:
    folder = bench.work / "packed" / organ.bundle
    return folder if folder.exists() else pack_bundle(organ.bundle, folder.parent, model_dir(bench, organ))


def _lesion(case: Case) -> dict[str, str]:
    return {name: value for name, value in case.inputs.items() if name in LESION_COLUMNS}


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0


def _infer(port: int, bundle: str, image: str, case: Case) -> None:
    connection, form = HTTPConnection(_HOST, port), urlencode({"params": json.dumps(_lesion(case))})
    path = f"/infer/{bundle}?{urlencode({'image': image, 'output': 'json'})}"
    connection.request("POST", path, form, {"Content-Type": "application/x-www-form-urlencoded"})
    response = connection.getresponse()
    answer = response.read()
    connection.close()
    if response.status != HTTPStatus.OK:
        raise SystemExit(f"Label refused {image}: {answer!r}")


def label(bench: Bench) -> None:
    """One request after another, for each case in the server's studies."""
    bench.launch("install", _TOOLS / "monai_label/install").wait()
    for organ in (BRAIN, PROSTATE):
        count, cases, bundle = many(bench, organ), sample(bench, organ), _packed(bench, organ)
        with socket.socket() as probe:
            probe.bind((_HOST, 0))
            port = probe.getsockname()[1]
        options = ["--studies", linked(bench, organ, cases, count).parent, "--bundles", bundle, "--port", port]
        server = bench.launch("label", _TOOLS / "monai_label/start", *options, "--device", bench.device)
        bench.note(f"s for Label to start, {count} {organ.name} cases", server.wait(partial(_listening, port)).seconds)
        times = [
            seconds_for(partial(_infer, port, organ.bundle, f"case{n}", cases[n % len(cases)])) for n in range(count)
        ]
        bench.note(f"s for the first {organ.name} case: Label", times[0])
        bench.note(f"s a case, {count} {organ.name} cases: Label", statistics.mean(times))
        bench.note(f"peak host GB, {count} {organ.name} cases: Label", peak_gb(server.process.pid))
        server.stop()


def deploy(bench: Bench) -> None:
    """Each case is a process of its own, so a thousand take a thousand times as long. The best of three."""
    start = _TOOLS / "monai_deploy/start"
    bench.launch("install", start, "--install_only").wait()
    for organ in (BRAIN, PROSTATE):
        case = sample(bench, organ)[0]
        options = ["--bundle", _packed(bench, organ), "--output", bench.work / "deploy"]
        options += [f"--{name}={value}" for name, value in _lesion(case).items()]
        options += ["--series", *(f"{name}={case.inputs[name]}" for name in organ.sequences)]
        best = min(bench.launch("deploy", start, *options).wait() for _ in range(3))
        bench.note(f"s for one {organ.name} case: Deploy", best.seconds)
        bench.note(f"peak host GB, one {organ.name} case: Deploy", best.peak_host_gb)
