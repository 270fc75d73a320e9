"""However a manifest is mangled, it gives the same cases and patients, or is refused."""

import random
from collections import Counter

from lesionkit.errors import UserError

from tests.cohort.sheets import as_csv, as_json, as_objects, as_xlsx, read, table

CELLS = {
    1: [
        *(lambda id, to=to: id.replace("P0", to) for to in ("P", "p-0", "P 00", "P\u200b0", "\ufeffP0")),
        *(lambda _, cell=cell: cell for cell in ("", "NA", "-", '"', "#REF!", "#N/A", "1.23457E+11")),
    ],
    4: [str.upper, lambda label: f"{int(label.lower() in ('yes', '1e+00'))}E+00"],
    5: [str.lower, lambda _: "3 T", lambda _: '"'],
    6: [lambda _, note=note: note for note in ('"', '"open', 'a 2" mass', '"one,\ntwo"', "#REF!")],
}


def mangled(folder, draw):
    rows = table()
    rows[0][1] = draw.choice(["patient_id", "patient_id", "MRN", "Patient No", "pid", "Study ID", "who"])
    for _ in range(draw.randrange(4)):
        column, row = draw.choice(list(CELLS)), draw.choice(rows[1:])
        row[column] = draw.choice(CELLS[column])(row[column])
    order = draw.sample(range(7), 7)
    rows = [[row[column] for column in order] for row in rows]
    kind = draw.choice(["csv", "xlsx", "json"])
    if kind == "csv":
        return as_csv(folder, [["A title"]] * draw.randrange(2) + rows, separator=draw.choice(",;\t"), quoting=False)
    if kind == "json":
        items = as_objects(rows)
        return as_json(folder, {"Train": items[:8], draw.choice(["val", "Test", "more"]): items[8:]})
    if draw.random() < 0.2:
        draw.choice(rows[1:])[order.index(1)] = "=A1"
    letters = ["ABCDEFG"[order.index(column)] for column in (1, 4, 5)]
    merged = [f"{c}{row}:{c}{row + 1}" for c in letters for row in range(2, 14, 2) if draw.random() < 0.5]
    return as_xlsx(folder, {"old": rows[:3], "new": rows}, merged, hidden=["old"] if draw.random() < 0.8 else [])


def meaning(cases):
    first = {}
    return [
        (c.case_id, first.setdefault(c.patient_id, c.case_id), c.inputs, c.label, c.domain == cases[0].domain)
        for c in cases
    ]


def test_a_mangled_manifest_gives_the_same_cases_or_is_refused(tmp_path):
    expected, accepted = meaning(read(as_csv(tmp_path, table()))), Counter()
    for seed in range(300):
        path = mangled(tmp_path, random.Random(seed))
        try:
            cases = read(path)
        except UserError:
            continue
        assert meaning(cases) == expected, f"seed {seed}"
        accepted[path.suffix] += 1
    assert min(accepted[suffix] for suffix in (".csv", ".xlsx", ".json")) >= 15
