import ast
import re
from collections import Counter

from tests.helpers import BUNDLES, ROOT

LIBRARY = BUNDLES / "lesionkit"


def imported_parts(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("lesionkit."))


def test_imports_follow_the_order_in_the_manual():
    table = (ROOT / "docs/development.md").read_text().partition("| Part | Job |")[2].partition("\n\n")[0]
    order = [name for row in table.splitlines()[2:] for name in re.findall(r"`(\w+)", row.split("|")[1])]
    for file in LIBRARY.rglob("*.py"):
        part = file.relative_to(LIBRARY).parts[0].removesuffix(".py")
        if not part.startswith("__"):
            allowed = ["networks"] if part == "networks" else order[: order.index(part) + 1]
            assert set(imported_parts(file)) <= set(allowed), file


def test_no_two_types_share_a_name():
    files = [*BUNDLES.rglob("*.py"), *(ROOT / "tools").rglob("*.py")]
    names = Counter(name for file in files for name in re.findall(r"^class (\w+)", file.read_text(), re.M))
    assert [name for name, count in names.items() if count > 1] == []
