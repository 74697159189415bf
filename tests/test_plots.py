import re

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from matplotlib.text import Text
from scipy.spatial.distance import cdist, pdist

from flowmap_core import plots
from flowmap_core.maths import grid
from flowmap_core.plots import style
from flowmap_pipeline import annotate
from flowmap_pipeline.settings.model import Figures
from flowmap_pipeline.stages.draw_flow import draw_flow
from flowmap_pipeline.stages.draw_genes import draw_genes
from flowmap_pipeline.stages.draw_scores import draw_scores
from flowmap_pipeline.store.reading import Steps

LABEL = "</script><img src=x onerror=alert(1)> $a_{ β"


def axes(**options):
    return Figure().add_subplot(**options)


@pytest.fixture
def ring():
    rng = np.random.default_rng(0)
    angle, radius = rng.uniform(0, 2 * np.pi, 5000), rng.uniform(0.6, 1, 5000)
    Z = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return Z, Z[:, ::-1] * [-1, 1]


def test_streamlines_follow_the_flow_all_round_and_keep_out_of_a_hole(ring):
    Z, U = ring
    lines = grid.streamlines(Z, U, Z[:, 0] > 0, 0.04)
    for line in lines:
        radii = np.linalg.norm(line.points, axis=1)
        assert radii.min() > 0.55
        assert np.ptp(radii) < 0.02
        assert line.speed == pytest.approx(radii.mean(), abs=0.05)
        x, y = np.vstack([line.points, line.head(0.02)[0]]).T
        assert (np.diff(np.unwrap(np.arctan2(y, x))) > 0).all()
        assert (line.points[:, 0] * (1 if line.solid else -1) > -0.03).all()
    assert cdist(Z, np.vstack([line.points for line in lines])).min(1).max() < 0.1


def test_still_cells_get_no_streamlines(ring):
    Z, U = ring
    assert grid.streamlines(Z, 0 * U, np.ones(len(Z)), 0.04) == []


def test_names_leave_a_thin_strand_and_each_other_clear():
    Z = np.column_stack([np.linspace(0, 1, 500), np.zeros(500)])
    size = np.array([0.15, 0.03])
    places = grid.label_places(Z, Z[[240, 250, 260]], np.tile(size, (3, 1)))
    assert (np.abs(places[:, 1]) > size[1] / 2).all()
    assert pdist(places / size, "chebyshev").min() >= 1


def test_cell_arrows_are_apart_true_to_their_cells_and_never_dots(toy):
    Z, U = toy.obsm["X_umap"], toy.obsm["velocity_umap"]
    U[(toy.obs["clusters"] == "Progenitor").to_numpy()] = 0
    ax = axes()
    assert plots.cell_arrows(toy, ax=ax, condition="control") is ax
    (arrows,) = ax.findobj(Quiver)
    cells = cdist(arrows.XY, Z).argmin(1)
    assert pdist(arrows.XY).min() > 0.025 * np.ptp(Z, axis=0).max()
    assert set(toy.obs["condition"].iloc[cells]) == {"control"}
    assert "Progenitor" not in set(toy.obs["clusters"].iloc[cells])
    np.testing.assert_allclose(np.arctan2(arrows.V, arrows.U), np.arctan2(*U[cells].T[::-1]), 1e-4)


@pytest.mark.parametrize(("fade", "ink"), [(True, style.FADED), (False, f"{style.INK}ff")])
def test_unsupported_flow_is_faded_unless_asked_otherwise(toy, fade, ink):
    toy.obs["flowmap_supported"] = False
    ax = plots.stream(toy, ax=axes(), condition="control", fade=fade)
    assert {to_hex(colour, True) for colour in ax.collections[-1].get_facecolors()} == {ink}
    assert "No flow is supported" in ax.get_title()


def test_faded_lines_lie_on_white(toy):
    toy.obs["flowmap_supported"] = False
    casing, lines, _ = plots.stream(toy, ax=axes(), condition="control").collections[-3:]
    assert {to_hex(colour) for colour in casing.get_colors()} == {"#ffffff"}
    assert (np.array(casing.get_linewidths()[::2]) > lines.get_linewidths()).all()


def test_the_lineage_has_an_arrow_for_each_transition_of_its_condition(toy):
    table = toy.uns["flowmap"]["tables"]["lineage"].query("condition == 'treated'")
    ax = plots.lineage(toy, ax=axes(), condition="treated")
    solid = [arrow for arrow in ax.patches if arrow.get_linestyle() == "solid"]
    ends = np.concatenate([arrow._posA_posB for arrow in solid])
    drawn = toy.obs["clusters"].to_numpy()[cdist(ends, toy.obsm["X_umap"]).argmin(1)]
    stated = table.loc[table["supported"], ["source", "target"]]
    assert drawn.reshape(-1, 2).tolist() == stated.to_numpy().tolist()


def test_shares_are_the_means_of_the_cells(toy):
    toy.obs["flowmap_unspliced_counts"] = np.where(toy.obs["condition"] == "control", 1.0, 3.0)
    toy.obs["flowmap_spliced_counts"] = 9.0
    ax = plots.splicing_shares(toy, ax=axes(), by="condition")
    np.testing.assert_allclose(ax.patches[0].get_data().values, [10, 25])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["control", "treated"]


@pytest.mark.parametrize(("show", "layer"), [("expression", "Ms"), ("velocity", "velocity")])
def test_a_gene_is_mapped_from_an_annotated_object_with_yellow_high(toy, show, layer):
    own = AnnData(obs=toy.obs[["sample", "barcode"]][::-1], var=toy.var[[]])
    annotate(own, toy)
    (dots,) = plots.gene_map(own, toy.var_names[3], ax=axes(), show=show).collections
    cells = cdist(dots.get_offsets(), toy.obsm["X_umap"]).argmin(1)
    np.testing.assert_array_equal(dots.get_array(), toy.layers[layer][cells, 3])
    red, green, blue, _ = dots.cmap(1.0)
    assert min(red, green) > 0.6 > 0.2 > blue
    with pytest.raises(ValueError, match=r"genes\.keep"):
        plots.gene_map(own, "Nope")


def test_the_overview_is_lettered_and_fits_a_journals_page(toy):
    own = AnnData(obs=toy.obs[["sample", "barcode"]], var=toy.var[[]])
    annotate(own, toy)
    figure = plots.overview(own)
    width, height = figure.get_size_inches() * 25.4
    assert width == pytest.approx(180) and height < 247
    assert [text.get_text() for part in figure.subfigs for text in part.texts] == list("abcdefgh")
    assert min(text.get_size() for text in figure.findobj(Text) if text.get_text()) >= 5


def test_conditions_are_never_averaged(toy):
    with pytest.raises(ValueError, match="control"):
        plots.stream(toy, ax=axes())


def test_the_users_palette_is_used_everywhere(toy):
    toy.uns["clusters_colors"] = given = [f"#{n}0{n}0ff" for n in range(1, 7)]
    for ax in (
        plots.grid_arrows(toy, ax=axes(), condition="treated"),
        plots.phase_portrait(toy, toy.var_names[0], ax=axes()),
    ):
        assert {to_hex(colour) for colour in ax.collections[0].get_facecolors()} == set(given)


def test_forty_clusters_get_their_own_colours_and_numbers(toy):
    codes = np.argsort(np.argsort(toy.obsm["X_umap"][:, 0])) * 40 // toy.n_obs
    toy.obs["clusters"] = pd.Categorical.from_codes(codes, [f"type {n}" for n in range(1, 41)])
    ax = plots.stream(toy, ax=axes(), condition="control")
    assert len(set(style.palette(toy))) == 40
    assert [text.get_text() for text in ax.texts] == [str(n) for n in range(1, 41)]
    assert ax.get_legend().get_texts()[39].get_text() == "40  type 40"


def test_one_and_three_dimensions_are_drawn(toy):
    Z, U = toy.obsm["X_umap"], toy.obsm["velocity_umap"]
    toy.obsm["X_umap"], toy.obsm["velocity_umap"] = Z[:, :1], U[:, :1]
    lines = plots.stream(toy, ax=axes(), condition="control").collections[-2].get_segments()
    assert max(np.ptp(line[:, 1]) for line in lines) == 0
    toy.obsm["X_umap"], toy.obsm["velocity_umap"] = Z[:, [0, 1, 1]], U[:, [0, 1, 1]]
    ax = plots.flow_3d(toy, ax=axes(projection="3d"), condition="control")
    ax.figure.draw_without_rendering()
    assert len(ax.collections[1].get_segments()) > 30


def test_a_label_is_drawn_as_it_is_in_every_figure(toy):
    toy.obs["clusters"] = toy.obs["clusters"].cat.rename_categories({"Late A": LABEL})
    for table in toy.uns["flowmap"]["tables"].values():
        if "cluster" in table:
            table["cluster"] = table["cluster"].astype(str).replace("Late A", LABEL)
    data, without = Steps(toy), []
    jobs = (draw_flow, draw_genes, draw_scores)
    for name, draw in (pair for job in jobs for pair in job(data, Figures()).items()):
        figure = draw()
        figure.draw_without_rendering()
        if not any(LABEL.replace("$", r"\$") in text.get_text() for text in figure.findobj(Text)):
            without.append(name)
    assert without == ["split_portraits", "transition_diagnostics"]  # which do not name it


def test_pdfs_have_editable_text_and_rasterised_cells(toy_cohort):
    pdf = (toy_cohort / "figures/stream.pdf").read_bytes()
    assert set(re.findall(rb"/Subtype /(Type3|CIDFontType2|Image)", pdf)) == {
        b"CIDFontType2",
        b"Image",
    }
