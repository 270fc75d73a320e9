"""The command line of `tools/monai_deploy/start`."""

import argparse
import gc
from pathlib import Path

from lesionkit.errors import plain_exit

from tools.monai_deploy.request import JSON_RESULT, SR_RESULT, Request


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"write a name, = and a value, such as t2=10 or age=57, not {text!r}")
    return name, value.strip()


def _request() -> Request:
    parser = argparse.ArgumentParser(
        "tools/monai_deploy/start",
        description="Classify one lesion with MONAI Deploy. Research software, not a medical device.",
        epilog="With --install_only as its one argument, it makes its venv and stops.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--bundle", type=Path, required=True, help="a classifier's folder, as `lesionkit pack` writes it")
    add("--input", type=Path, help="the study's folder: DICOM in any layout, or NIfTI, MHA or NRRD files")
    add("--output", type=Path, required=True, help=f"the folder for {JSON_RESULT} and {SR_RESULT}")
    add("--mask", help="the lesion's mask or markups, if not the study's own DICOM SEG or RTSTRUCT")
    add("--mask_value", help="the labels or segments of the mask to use, such as 1,2 or GTV")
    add("--point_lps", metavar='"X Y Z"', help="the lesion's position in mm, in DICOM's axes")
    add("--point_ras", metavar='"X Y Z"', help="the same in NIfTI's axes")
    for option, metavar, meaning in (
        ("--series", "SEQUENCE=NAME", "overrides the rules with a series' number, UID or description, or a path"),
        ("--covariates", "NAME=VALUE", "each of the model's covariates, such as age=57 sex=Male. A blank is age="),
    ):
        add(option, type=_pair, nargs="+", action="extend", default=[], metavar=metavar, help=meaning)
    given = parser.parse_args()

    from lesionkit.cohort.columns import column_name  # It imports pandas, which --help need not wait for.
    from lesionkit.spec.declaration import LESION_COLUMNS

    def by_name(option: str) -> dict[str, str]:
        pairs = getattr(given, option)
        if len(values := {column_name(name): value for name, value in pairs}) < len(pairs):
            parser.error(f"--{option} gives one name twice")
        return values

    lesion = {key: value for key in LESION_COLUMNS if (value := getattr(given, key)) is not None}
    return Request(given.bundle.resolve(), given.input, given.output, by_name("series"), lesion, by_name("covariates"))


def main() -> None:
    request = _request()
    from tools.monai_deploy.app import classify  # It takes seconds, which --help need not wait for.

    gc.freeze()  # The collector would spend seconds on what was just imported.
    with plain_exit():
        print(classify(request))


if __name__ == "__main__":
    main()
