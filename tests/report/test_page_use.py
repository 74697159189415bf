"""The page as people use it: going back, by keyboard, on a phone, and on paper."""

import io

import numpy as np
import pytest
from matplotlib.image import imread

PLOT = "Bokeh.documents[0].roots()[0]"
DOTS, NAMES, RINGS = (f"{PLOT}.renderers[{number}].data_source.data" for number in (1, 4, 6))
RANGES = f"[{PLOT}.x_range, {PLOT}.y_range].map(r => [r.start, r.end])"


@pytest.fixture
def page(visit, toy_cohort):
    return visit(toy_cohort / "report.html")


def in_sight(page, points):
    (left, right), (bottom, top) = page.evaluate(RANGES)
    x, y = np.array(page.evaluate(f"[{points}.x, {points}.y]"))
    return (left < x) & (x < right) & (bottom < y) & (y < top)


def test_back_returns_to_the_condition_that_was_chosen(page, tmp_path):
    page.select_option("#condition", "treated")
    page.select_option("#colour", "Speed")
    drawn = page.evaluate(f"{DOTS}.x")
    (tmp_path / "other.html").write_text("<link rel='icon' href='data:,'>")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    page.wait_for_selector("#map[data-ready]")
    assert page.input_value("#condition") == "treated" and page.evaluate(f"{DOTS}.x") == drawn
    assert page.inner_text("#caption") == "Condition: treated. Coloured by: Speed."


def test_the_keyboard_moves_the_map_and_reaches_clusters_and_cells(page, toy):
    whole = np.array(page.evaluate(RANGES))
    page.focus("#map")
    for key in ("+", "+", "ArrowRight", "ArrowUp"):
        page.keyboard.press(key)
    close = np.array(page.evaluate(RANGES))
    assert np.ptp(close, axis=1) == pytest.approx(np.ptp(whole, axis=1) / 4)
    assert (close.mean(1) > whole.mean(1)).all()
    page.keyboard.press("Enter")
    assert page.inner_text("#chosen strong") in toy.obs_names and in_sight(page, RINGS)[-1]

    page.focus("#cluster")
    page.keyboard.type("Late B")
    assert "(Late B," in page.inner_text("#chosen")
    page.wait_for_function(f"{NAMES}.text.includes('Late B') && {NAMES}.text.length < 6")
    assert in_sight(page, NAMES).all()

    page.evaluate("document.getElementById('neighbours').scrollTop = 200")
    last = page.locator("#neighbours button").last
    name = last.inner_text()
    last.press("Enter")
    assert page.inner_text("#chosen strong") == name
    assert page.evaluate("document.getElementById('neighbours').scrollTop") == 0

    far = toy.obs.query("condition == 'treated' and clusters == 'Progenitor'").index[0]
    page.fill("#find", far)
    page.keyboard.press("Enter")
    assert page.inner_text("#chosen strong") == far and in_sight(page, RINGS)[-1]
    assert page.input_value("#condition") == "treated"


def test_the_best_supported_clusters_driver_can_be_shown_with_yellow_as_high(page, toy):
    tables = toy.uns["flowmap"]["tables"]
    best = tables["cluster_evidence"].query("supported").nlargest(1, "statistic")
    gene = tables["driver_genes"].merge(best[["cluster", "condition"]])["gene"][0]
    page.select_option("#colour", f"Gene {gene}")
    assert gene in page.inner_text("#legend") and page.locator("#legend small").count() == 3
    assert (
        page.evaluate("JSON.parse(document.getElementById('map-data').text).ramp.at(-1)")
        == "#fde725"
    )
    assert "control1" in page.title()


def test_the_map_is_saved_and_printed_whole_with_its_name(page):
    page.select_option("#condition", "treated")
    with page.expect_download() as saving:
        page.click("#save")
    picture = imread(io.BytesIO(saving.value.path().read_bytes()))[..., :3]
    assert (picture[:60] < 0.3).any() and (np.ptp(picture[60:-150], axis=2) > 0.2).mean() > 0.005

    page.locator(".figure img").first.click()
    page.evaluate("""() => {
        document.getElementById("picture").width = 0;
        const write = CanvasRenderingContext2D.prototype.fillText;
        window.written = [];
        CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
            written.push(text);
            write.call(this, text, ...rest);
        };
    }""")
    page.pdf(format="A4")
    assert any("Condition: treated" in text for text in page.evaluate("written"))
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 900})
    edges = page.eval_on_selector_all(
        "#picture, .figure img, main table", "all => all.map(e => e.getBoundingClientRect().right)"
    )
    assert page.is_visible("#picture") and max(edges) <= 680


def test_on_a_phone_a_swipe_over_the_map_scrolls_the_page(visit, toy_cohort):
    page = visit(toy_cohort / "report.html", width=390, has_touch=True, is_mobile=True)
    page.locator("#map").scroll_into_view_if_needed()
    session = page.context.new_cdp_session(page)

    def swipe():
        """How far the page and the map moved."""
        box, before = (
            page.locator("#map").bounding_box(),
            page.evaluate(f"[scrollY, {RANGES}[1][0]]"),
        )
        for kind, rise in [("touchStart", 0), *(("touchMove", 15 * n) for n in range(1, 7))]:
            point = {"x": 200, "y": box["y"] + 200 - rise}
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
        page.wait_for_timeout(200)  # a finger at rest flings nothing
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        return np.abs(np.subtract(page.evaluate(f"[scrollY, {RANGES}[1][0]]"), before))

    scrolled, moved = swipe()
    assert scrolled > 30 and moved == 0
    page.click("#lift")
    page.locator("#map").scroll_into_view_if_needed()
    scrolled, moved = swipe()
    assert scrolled == 0 and moved > 0
