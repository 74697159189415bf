"""The repeats of the analysis, and the cell cycle's scores and genes."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scvelo.tools.score_genes_cell_cycle import (
    g2m_genes_list,
    s_genes_list,
    score_genes_cell_cycle,
)
from stepping import Analysis, simulated

import flowmap_pipeline as fm
from flowmap_pipeline.inputs.gene_lists import phase_markers
from flowmap_pipeline.stages.check_robustness.stage import transition_table

CYCLING = [*s_genes_list[:10], *g2m_genes_list[:10]]


@pytest.fixture(scope="module")
def counts():
    adata = simulated(500, genes=150)
    adata.var_names = [*CYCLING, *adata.var_names[20:]]
    return adata


@pytest.fixture(scope="module")
def result(counts):
    few = {"models": ["deterministic", "stochastic"], "seeds": 1}
    return fm.analyse(counts, target="robustness", robustness=few, progress=False)


def stated(table, column="supported"):
    return set(table.loc[table[column], ["source", "target"]].itertuples(index=False))


def test_a_repeat_is_what_a_run_with_that_setting_gives(counts, result):
    counts = counts.copy()
    counts.obsm["map"] = result.obsm["X_umap"]
    options = {"genes": {"exclude_cell_cycle": True}, "input": {"embedding": "map"}}
    other = fm.analyse(counts, options, progress=False)
    assert not set(CYCLING) & set(other.var_names) and set(CYCLING) & set(result.var_names)
    tables = result.uns["flowmap"]["tables"]
    assert stated(tables["robustness"], "without_cell_cycle") == stated(
        other.uns["flowmap"]["tables"]["lineage"]
    )
    first, second = (each.obsm["velocity_umap"] @ [1, 1j] for each in (result, other))
    angles = pd.Series(np.abs(np.angle(first / second, deg=True)), result.obs_names)
    found = tables["robustness_arrows"].query("variant == 'without_cell_cycle'")["median_angle"]
    wanted = angles.groupby(result.obs["clusters"], observed=True).median()
    np.testing.assert_allclose(found, wanted, atol=0.05)


def test_every_repeat_changes_something_and_a_clear_lineage_holds(result, tmp_path):
    tables = result.uns["flowmap"]["tables"]
    turns = tables["robustness_arrows"].groupby("variant", sort=False)["median_angle"].median()
    names = "deterministic stochastic neighbours_15 neighbours_60 without_cell_cycle seed_1".split()  # noqa: SIM905
    assert set(turns.index) == {*names, f"genes_{result.n_vars // 2}"}  # there are no more genes
    assert turns.between(0.01, 45).all()
    assert stated(tables["robustness"], "main_run") == stated(tables["lineage"])
    assert tables["robustness"].query("main_run")["held"].median() >= 6
    page = fm.write_report(result, tmp_path / "report.html").read_text(encoding="utf-8")
    assert "repeated in 7 ways" in page and "would change nothing here" in page


def test_lost_reversed_and_new_transitions_are_counted():
    def lineage(*pairs):
        table = pd.DataFrame(map(list, pairs), columns=["source", "target"])
        return table.assign(condition="", supported=True)

    table = transition_table(lineage("ab", "bc"), {"x": lineage("ab", "cb"), "y": lineage("ab")})
    assert table.drop(columns="condition").to_numpy().tolist() == [
        ["a", "b", True, 2, 0, 2, True, True],
        ["b", "c", True, 0, 1, 2, False, False],
        ["c", "b", False, 1, 0, 2, True, False],
    ]
    assert transition_table(lineage(), {"x": lineage()}).empty


def test_the_markers_are_scvelos():
    assert phase_markers() == [[g.upper() for g in each] for each in (s_genes_list, g2m_genes_list)]


def test_phases_are_found_even_if_their_genes_are_left_out(tmp_path):
    rng = np.random.default_rng(0)
    phase, levels = rng.integers(3, size=300), np.tile(rng.uniform(1, 6, 500), (300, 1))
    levels[:, :10] *= np.where(phase == 1, 2, 0.4)[:, None]
    levels[:, 10:20] *= np.where(phase == 2, 2, 0.4)[:, None]
    layers = {
        k: sparse.csr_matrix(rng.poisson(levels), dtype="f") for k in ("spliced", "unspliced")
    }
    adata = ad.AnnData(layers["spliced"].log1p(), layers=layers)
    adata.var_names = [*CYCLING, *(f"Gene{n}" for n in range(480))]
    obs = Analysis(tmp_path, {"s": adata}, genes={"exclude_cell_cycle": True}).data.obs
    assert (obs["flowmap_phase"] == np.array(["G1", "S", "G2M"])[phase]).mean() > 0.95
    score_genes_cell_cycle(adata)
    assert np.corrcoef(obs["flowmap_s_score"], adata.obs["S_score"])[0, 1] > 0.97
