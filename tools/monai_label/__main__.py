"""The command line of `tools/monai_label/start`."""

import argparse
from pathlib import Path

from lesionkit.errors import plain_exit


def main() -> None:
    parser = argparse.ArgumentParser("tools/monai_label/start", description="Serve bundles through MONAI Label.")
    parser.add_argument("--studies", type=Path, required=True, help="the folder of scans and masks")
    parser.add_argument("--bundles", nargs="+", required=True, help="folders of packed or trained bundles")
    parser.add_argument("--work_dir", type=Path, help="where logs and new models go (default: STUDIES/lesionkit)")
    parser.add_argument("--host", default="127.0.0.1", help="there is no login, so think before you change it")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: CUDA where there is one)")
    parser.add_argument("--segmenter", type=Path, help="a MONAI segmentation bundle, to draw masks with")
    options = parser.parse_args()
    if not options.studies.is_dir():
        parser.error(f"{options.studies} is not a folder")

    studies = options.studies.resolve()
    work_dir = (options.work_dir or studies / "lesionkit").resolve()
    with plain_exit():
        from tools.monai_label.work_dir import write_main

        write_main(work_dir)
        from tools.monai_label.server import serve  # It takes seconds, which --help and a refusal need not wait for.

        serve(studies, options.bundles, work_dir, options.host, options.port, options.device, options.segmenter)


if __name__ == "__main__":
    main()
