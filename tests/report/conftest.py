import os
import shutil
from collections import defaultdict

import pytest
from playwright.sync_api import sync_playwright

from flowmap_pipeline.report.page import render
from flowmap_pipeline.settings.model import Figures
from flowmap_pipeline.store.reading import Steps


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a report, and fails the test on any request, dialog, warning or error."""
    faults, pages = [], []

    def note_request(request):
        if not request.url.startswith("data:") and not request.is_navigation_request():
            faults.append(request.url)

    def open_page(path, width=1200, **options):
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
        pages.append(page)
        page.on("request", note_request)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda m: m.type in ("error", "warning") and faults.append(m.text))
        page.goto(path.as_uri())
        page.wait_for_selector("#map[data-ready]")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture
def report_of(toy_cohort, tmp_path):
    """Writes the report of an edited copy of the toy's results."""

    def write(adata, cohort="all"):
        images = defaultdict(
            bytes, {p.stem: p.read_bytes() for p in toy_cohort.glob("figures/*.png")}
        )
        page = render(Steps(adata), cohort, images, Figures())
        (tmp_path / "report.html").write_text(page, encoding="utf-8")
        return tmp_path / "report.html"

    return write
