import pytest
from lesionkit.cohort.cells import MAX_ROWS
from lesionkit.cohort.tables import read_table, table_file
from lesionkit.errors import UserError
from openpyxl.styles import Font

from tests.cohort.sheets import HEADER, as_csv, as_json, as_objects, as_xlsx, read, rewrite_sheet, table


@pytest.fixture
def clean(tmp_path):
    cases = read(as_csv(tmp_path, table()))
    assert [case.patient_id for case in cases] == [f"P0{n}" for n in range(1, 7) for _ in range(2)]
    return cases


def test_a_merged_cell_is_the_value_of_each_of_its_rows(tmp_path, clean):
    merged = [f"{column}{row}:{column}{row + 1}" for column in "BE" for row in range(2, 14, 2)]
    assert read(as_xlsx(tmp_path, table(), [*merged, "F2:F13", "G2:H40"])) == clean


def test_merged_titles_and_headers(tmp_path, clean):
    top = ["case_id", "patient_id", "Scans", None, "label", "domain", "notes"]
    merged = ["A1:G1", "C2:D2", "G2:H3", *(f"{column}2:{column}3" for column in "ABEF")]
    path = as_xlsx(tmp_path, [["Case"], top, *table()], merged)
    assert read(path) == clean
    assert read_table(path, "case_id")[0] == (4, dict(zip(HEADER, table()[1], strict=True)))


@pytest.mark.parametrize("column", range(6))
@pytest.mark.parametrize(("cell", "message"), [("=A1", "no stored value"), ("#REF!", "error #REF!")])
def test_a_formula_without_a_value_is_refused_in_any_column_that_is_read(tmp_path, column, cell, message):
    rows = table()
    rows[3][column] = rows[4][6] = cell
    with pytest.raises(UserError, match=f"1 problem.*\n.*line 4.*{HEADER[column]} is .*{message}"):
        read(as_xlsx(tmp_path, rows))


def test_a_formula_gives_its_stored_value_even_an_empty_one(tmp_path):
    rows = table()
    rows[2][1], rows[2][4] = "=B2", '=""'
    path = as_xlsx(tmp_path, rows)
    rewrite_sheet(path, rb'<c r="B3".*?</c>', b'<c r="B3" t="str"><f>B2</f><v>P01</v></c>')
    rewrite_sheet(path, rb'<c r="E3".*?</c>', b'<c r="E3" t="str"><f>""</f><v></v></c>')
    assert (read(path)[1].patient_id, read(path)[1].label) == ("P01", None)


def test_hidden_sheets_never_count_and_hidden_rows_do(tmp_path, clean):
    sheets = {"old": table(2), "clinical": [["case_id", "label"], ["c0", "yes"]], "blank": [HEADER], "new": table()}
    path = as_xlsx(tmp_path, sheets, hidden=["old"], edit=lambda sheet: sheet.row_dimensions.group(3, 5, hidden=True))
    assert read(path) == clean
    with pytest.raises(UserError, match=r"no visible sheet 'old'\. It has: clinical, blank, new"):
        read(f"{path}#old")


@pytest.mark.parametrize("second_header", [HEADER, ["ID", *HEADER[1:]], [*HEADER[:2], "scan", *HEADER[3:]]])
def test_several_sheets_that_fit_are_refused_by_name(tmp_path, second_header):
    with pytest.raises(UserError, match=r"'A', 'B'.*cases.xlsx#A"):
        read(as_xlsx(tmp_path, {"A": table()[:5], "B": [second_header, *table()[5:]]}))


def test_sheets_are_chosen_and_pooled_by_name(tmp_path, clean):
    path = as_xlsx(tmp_path, {"Site A": table()[:5], "#2.json": [HEADER, *table()[5:]]})
    assert [case.inputs for case in read([f"{path}#site a", f"{path}##2.json"])] == [case.inputs for case in clean]
    assert table_file(tmp_path / "cases.xlsx#Site A") == path
    assert table_file(tmp_path / "a#b.csv") == tmp_path / "a#b.csv"


def test_the_row_limit_counts_rows_that_hold_something(tmp_path, clean):
    path = as_xlsx(tmp_path, table(), edit=lambda sheet: setattr(sheet["C1048576"], "font", Font(bold=True)))
    assert read(path) == clean
    rewrite_sheet(path, b"</sheetData>", b"<row><c><v>1</v></c></row>" * MAX_ROWS + b"</sheetData>")
    with pytest.raises(UserError, match="over 1,000,000 rows"):
        read(path)


def test_more_rows_than_a_sheet_can_have_are_refused_though_empty(tmp_path):
    for rows in (b"<row/>" * 1_100_000, b'<row r="999999999"/>'):
        with pytest.raises(UserError, match="over 1,000,000 rows"):
            read(rewrite_sheet(as_xlsx(tmp_path, table()), b"</sheetData>", rows + b"</sheetData>"))


def test_a_damaged_workbook_is_named(tmp_path):
    with pytest.raises(UserError, match=r"cases\.xlsx is not a sound xlsx"):
        read(rewrite_sheet(as_xlsx(tmp_path, table()), b"</sheetData>", b""))


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t"])
@pytest.mark.parametrize("place", [0, 2, 6])
@pytest.mark.parametrize("notes", [['"big'], ['"', '"'], ['"', "x", "x", '"'], ['"big', '"small"'], ['"big', '2"']])
def test_a_stray_quote_never_swallows_rows(tmp_path, notes, place, separator):
    rows = table()
    for row, note in zip(rows[3:], notes, strict=False):
        row[6] = note
    rows = [[*row[:place], row[6], *row[place:6]] for row in rows]
    with pytest.raises(UserError, match="line 4: a quote"):
        read(as_csv(tmp_path, rows, separator=separator, quoting=False))


@pytest.mark.parametrize("place", [0, 2, 6])
@pytest.mark.parametrize("note", ["one\ntwo", 'a 2" mass,\r\nleft, firm, old, dark, wide, deep, round, and so on\n'])
def test_a_true_note_may_have_several_lines(tmp_path, clean, note, place):
    rows = table()
    rows[3][6] = rows[-1][6] = note
    assert read(as_csv(tmp_path, [[*row[:place], row[6], *row[place:6]] for row in rows])) == clean


@pytest.mark.parametrize("names", [("train", "val", "Test"), ("Training", "VALID", "test_set")])
def test_json_sections_in_any_spelling(tmp_path, names):
    items = as_objects(table(3))
    content = {"labels": {"0": "background"}} | {name: items[2 * n : 2 * n + 2] for n, name in enumerate(names)}
    assert [case.split for case in read(as_json(tmp_path, content))] == ["train"] * 2 + ["val"] * 2 + ["test"] * 2


def test_json_cases_are_never_dropped(tmp_path, clean):
    items = as_objects(table())
    assert read(as_json(tmp_path, {"name": "study", "cases": items})) == clean
    for more in (items[4:], {"site B": items[4:]}):
        with pytest.raises(UserError, match="cases under 'external'"):
            read(as_json(tmp_path, {"training": items[:4], "external": more}))
    path = as_json(tmp_path, {"training": items[:4], "again": items[4:]})
    path.write_text(path.read_text().replace("again", "training"))
    with pytest.raises(UserError, match="'training' is given twice"):
        read(path)
    path.write_text("[" * 100_000)
    with pytest.raises(UserError, match="nested too deeply"):
        read(path)
