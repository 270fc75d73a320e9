import shutil

import pytest

from tests.helpers import IDH, STAGE1, STAGE2, edited, metrics, run, table

HOSTILE = "<script>alert(1)</script>$\\frac$"


@pytest.fixture(scope="module")
def open_page():
    """Opens a file in Chromium with the network off, checks that all of it loaded, and returns the page."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def opened(path):
            page, trouble = browser.new_page(offline=True), []
            for event in ("console", "pageerror", "dialog", "requestfailed"):
                page.on(event, lambda what: trouble.append(what))
            page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
            page.goto(path.as_uri())
            assert trouble == []
            assert page.evaluate("document.images.length && [...document.images].every(image => image.naturalWidth)")
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            return page

        yield opened


def pictures(page):
    return " ".join(page.evaluate("[...document.images].map(image => image.alt)"))


def test_a_studys_report_opens_with_the_answer(open_page, studied):
    page, scores = open_page(studied / "eval/report.html"), metrics(studied)
    low, high = scores["intervals"]["auc"]
    assert page.inner_text(".answer") == f"AUC {scores['auc']:.3f} (95% interval {low:.3f} to {high:.3f})"
    assert f"{scores['fold_mean']['auc']:.3f} ± {scores['fold_sd']['auc']:.3f}" in page.inner_text("header")
    for title in (
        "ROC",
        "Confusion",
        "Calibration",
        "Decision",
        "Validation AUC",
        "sizes",
        "t-SNE",
        "position",
        "Noise",
    ):
        assert title in pictures(page)


@pytest.mark.parametrize("bundle", [STAGE1, STAGE2])
def test_prostate_reports_load_and_keep_users_text_as_text(open_page, tmp_path, trained, phantoms, bundle):
    tested = table(trained(bundle) / "eval/predictions.csv").query("label == 'low'")["case_id"].iloc[0]

    def hostile(rows):
        rows.loc[rows["case_id"] == tested, ["case_id", "label"]] = HOSTILE, "high"
        return rows.assign(domain=[HOSTILE, "3T"] * 36)

    manifest = edited(phantoms(bundle), tmp_path / "cases.csv", hostile)
    run(bundle, "evaluation", tmp_path, manifest=manifest, model_dir=trained(bundle) / "models", report=True)
    page = open_page(tmp_path / "eval/report.html")
    assert HOSTILE in page.inner_text("body")
    assert "was trained or validated on the patients of" in page.inner_text("header")
    assert ("Use of the ADC codes" if bundle == STAGE1 else HOSTILE) in pictures(page)


def test_the_check_page_shows_every_crop(open_page, tmp_path, phantoms):
    run(IDH, "check", tmp_path, manifest=phantoms(), report=True)
    assert open_page(tmp_path / "eval/check.html").locator("figure").count() == 48
