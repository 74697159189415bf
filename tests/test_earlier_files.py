"""Results of earlier releases. format_1.h5ad.xz is a simulated cohort's, as 76d00b8 wrote it."""

import lzma
from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from matplotlib.figure import Figure

import flowmap_pipeline as fm
from flowmap_core import Spline, plots, project_velocities


@pytest.fixture
def earlier(tmp_path):
    packed = Path(__file__).with_name("data") / "format_1.h5ad.xz"
    (tmp_path / "flowmap.h5ad").write_bytes(lzma.decompress(packed.read_bytes()))
    return ad.read_h5ad(tmp_path / "flowmap.h5ad")


def test_format_1_opens_whole_and_every_plot_draws_it(earlier):
    record, genes = earlier.uns["flowmap"], earlier.var["velocity_genes"].to_numpy()
    assert (record["format_version"], record["versions"]["embed"]["flowmap-pipeline"]) == (
        1,
        "0.2.0",
    )
    V, Z = earlier.layers["velocity"][:, genes], earlier.obsm["X_umap"]
    U = project_velocities(Spline(**record["spline"]), Z, V)
    np.testing.assert_allclose(U, earlier.obsm["velocity_umap_lstsq"], atol=1e-8)

    own = ad.AnnData(obs=earlier.obs[[]], obsm={"X_umap": -Z})
    fm.annotate(own, earlier)
    np.testing.assert_allclose(own.obsm["velocity_umap"], -earlier.obsm["velocity_umap"], atol=1e-3)
    gene = {"gene": earlier.var_names[genes][0]}
    options = {"flow_difference": {"first": "control", "second": "treated"}}
    options |= dict.fromkeys(["phase_portrait", "fitted_gene", "gene_map"], gene)
    maps = ["stream", "grid_arrows", "cell_arrows", "cluster_flows"]
    options |= {name: {"condition": "control"} for name in maps}
    options["split_portrait"] = gene | options["flow_difference"]
    newer = ["cluster_shares", "replicate_flows", "volcano"]  # of tables that it does not have
    for adata in (earlier, own):
        for plot in (plots.lineage, plots.overview):
            with pytest.raises(ValueError, match="Analyse its counts again"):
                plot(adata)
        for name in set(plots.__all__) - {"flow_3d", "lineage", "overview", "fate_map", *newer}:
            ax = getattr(plots, name)(adata, ax=Figure().add_subplot(), **options.get(name, {}))
            ax.figure.draw_without_rendering()
            assert ax.has_data(), name
