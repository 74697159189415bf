"""The page in a browser."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from scipy.special import softmax

from flowmap_core.plots import style
from flowmap_pipeline.report import map_data

LABEL = "</script><img src=x onerror=alert(1)> $a_{ β"
PLOT = "Bokeh.documents[0].roots()[0]"
DOTS, LINES = (f"{PLOT}.renderers[{number}].data_source.data" for number in (1, 2))


def click_cell(page, number):
    """Click one of the dots with the pointer, and return the name of the cell that is chosen."""
    page.locator("#map").scroll_into_view_if_needed()
    x, y = page.evaluate(
        f"""() => {{
            const [dots, view] = [{DOTS}, Bokeh.index.get_one({PLOT})];
            const {{ x_scale, y_scale }} = view.frame;
            return [x_scale.compute(dots.x[{number}]), y_scale.compute(dots.y[{number}])];
        }}"""
    )
    box = page.locator("#map").bounding_box()
    page.mouse.click(box["x"] + 1 + x, box["y"] + 1 + y)
    return page.inner_text("#chosen strong")


def listed_neighbours(page):
    """The row in the AnnData, the cosine and the score of each neighbour in the table."""
    rows = page.eval_on_selector_all(
        "#neighbours tbody tr",
        "rows => rows.map(r => [r.dataset.row, r.cells[1].textContent, r.cells[2].textContent])",
    )
    cells, cosines, scores = np.array(rows).T
    cosines = np.where(cosines == "none", "nan", cosines)
    return cells.astype(int), cosines.astype(float), scores.astype(float)


def check_scores(page, adata, name, suffix=""):
    cell = adata.obs_names.get_loc(name)
    cells, cosines, scores = listed_neighbours(page)
    stored = adata.obsp[f"cosines{suffix}"][cell]
    assert sorted(cells) == sorted(stored.indices)
    np.testing.assert_allclose(cosines, stored.toarray()[0, cells], atol=5.1e-4)
    expected = adata.obsp[f"T_fwd{suffix}"][cell].toarray()[0, cells]
    np.testing.assert_allclose(scores, expected, atol=5.1e-5)
    assert (np.diff(scores) <= 0).all()


def test_a_clicked_cell_shows_the_stored_scores_and_the_slider_rescales_them(
    visit, toy_cohort, toy
):
    page = visit(toy_cohort / "report.html")
    name = click_cell(page, 7)
    Z = toy.obsm["X_umap"]
    place = (Z[toy.obs_names.get_loc(name)] - Z.min(0)) / np.ptp(Z, axis=0).max()
    assert place == pytest.approx(page.evaluate(f"[{DOTS}.x[7], {DOTS}.y[7]]"), abs=0.005)
    check_scores(page, toy, name)
    page.select_option("#space", "embedding")
    check_scores(page, toy, name, "_umap")

    page.select_option("#space", "genes")
    stored = toy.obsp["cosines"][toy.obs_names.get_loc(name)].toarray()[0]
    for key, tau in [("Home", 0.01), ("End", 1)]:
        page.press("#tau", key)
        assert float(page.inner_text("#tau-value")) == tau
        cells, _, scores = listed_neighbours(page)
        np.testing.assert_allclose(scores, softmax(stored[cells] / tau), atol=6e-5)


def test_colouring_condition_and_zoom_change_the_map(visit, toy_cohort, toy):
    page = visit(toy_cohort / "report.html")

    def colour_counts():
        colours, counts = np.unique(page.evaluate(f"{DOTS}.fill_color"), return_counts=True)
        return dict(zip(colours, counts, strict=True))

    for condition in ("treated", "control"):
        page.select_option("#condition", condition)
        sizes = toy.obs["clusters"][toy.obs["condition"] == condition].value_counts(sort=False)
        assert colour_counts() == dict(zip(map(to_hex, style.palette(toy)), sizes, strict=True))

    top = toy.var["flowmap_portrait"].idxmin()
    for name, unit in [("Speed", "speed"), ("Uncertainty", "degrees"), (f"Gene {top}", "counts")]:
        page.select_option("#colour", name)
        assert unit in page.inner_text("#legend")
        assert len(colour_counts()) > 10
    highest = np.percentile(toy[:, top].layers["Ms"], 99)
    assert f"{highest:.3g} or more" in page.inner_text("#legend")

    page.select_option("#colour", "Sample")
    assert page.inner_text("#legend").split() == ["control1", "control2", "control3"]
    click_cell(page, 0)
    assert page.evaluate(f"{LINES}.xs.every(line => line.length > 2)")
    page.click("#zoom-in", click_count=2)
    page.wait_for_function(f"{LINES}.xs.length && {LINES}.xs.every(line => line.length == 2)")

    page.select_option("#colour", "Condition")
    assert sorted(colour_counts().values()) == sorted(toy.obs["condition"].value_counts())
    assert page.evaluate(f"{LINES}.xs") == []


def test_users_text_stays_text_and_fits_a_phone(visit, report_of, toy, toy_cohort, tmp_path):
    gene = toy.var["flowmap_portrait"].idxmin()
    names = {name: f"{LABEL}{name}" for name in ["Precursor", "control", "control1", gene]}
    for column in ("clusters", "condition", "sample"):
        toy.obs[column] = toy.obs[column].cat.rename_categories(names)
    toy.obs_names, toy.var_names = LABEL + toy.obs_names, toy.var.rename(names).index
    tables = toy.uns["flowmap"]["tables"]
    for key, table in tables.items():
        text = table.select_dtypes(["object", "category"]).astype(str)
        tables[key] = table.assign(**text.map(lambda value: names.get(value, value)))
    tables["field"] = pd.DataFrame({"cluster": [LABEL, "NA"], "path": "01", "agreement": 0.123456})
    tables["field"]["supported"] = [True, False]
    section = dict.fromkeys(["title", "summary", "how_to_read"], LABEL)
    toy.uns["flowmap"]["sections"] = {"field": section}

    page = visit(report_of(toy, LABEL), width=390)
    assert click_cell(page, 3).startswith(LABEL)
    for part in ["h1", "#verdict", "#legend", "#colour", "#condition", "#neighbours", "#details"]:
        assert LABEL in page.text_content(part)
    cells = page.locator("#geometry td").all_text_contents()
    assert cells == ["01", LABEL, "yes", "0.12", "01", "NA", "no", "0.12"]
    assert page.locator("#geometry tr.faded").count() == 1
    assert page.locator("img[onerror]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_sampled_map_says_so_and_keeps_every_neighbour(visit, report_of, toy, monkeypatch):
    monkeypatch.setattr(map_data, "MOST_EDGES", 20_000)
    page = visit(report_of(toy))
    shown = int(20_000 / toy.obs["flowmap_neighbours"].mean())
    assert f"{shown} of the {toy.n_obs:,} cells" in page.inner_text("#subsampled")
    check_scores(page, toy, click_cell(page, 5))
    names = page.locator("#neighbours tbody td:first-child").all_inner_texts()
    assert names == toy.obs_names[listed_neighbours(page)[0]].tolist()


def test_undefined_cosines_score_as_they_were_stored(visit, report_of, toy):
    # Every cell's first step has no length, and no cell has a velocity in the embedding.
    for suffix in ("", "_umap"):
        cosines = toy.obsp[f"cosines{suffix}"]
        scores = cosines.astype(float)
        scores.data = np.ones(scores.nnz) if suffix else np.exp(scores.data / 0.1)
        scores.data[scores.indptr[:-1]] = 0
        toy.obsp[f"T_fwd{suffix}"] = scores.multiply(1 / scores.sum(1)).tocsr()
        cosines.data[slice(None) if suffix else cosines.indptr[:-1]] = np.nan
    toy.obsm["velocity_umap"][:] = 0
    page = visit(report_of(toy))
    name = click_cell(page, 0)
    check_scores(page, toy, name)
    page.select_option("#space", "embedding")
    check_scores(page, toy, name, "_umap")
    assert "no velocity" in page.inner_text("#concentration")


def test_without_support_the_page_says_so_first_and_fades_the_flow(visit, report_of, toy):
    toy.uns["flowmap"]["tables"]["cluster_evidence"]["supported"] = False
    toy.obs["flowmap_supported"] = False
    page = visit(report_of(toy))
    assert page.inner_text("main").startswith("No flow is supported.")
    assert "→" not in page.inner_text("#verdict")
    assert set(page.evaluate(f"{LINES}.line_color")) == {style.FADED, "white"}
