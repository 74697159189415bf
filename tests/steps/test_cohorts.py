import anndata as ad
import numpy as np
import pandas as pd
import pytest
from running import snakemake
from scipy import sparse
from stepping import TO_REFIT, Analysis, simulated

from flowmap_pipeline.errors import InputError

STALLED = ("Early B", "Late B")


def replicates(count, cells=200, **options):
    return {f"s{number}": simulated(cells, seed=number, **options) for number in range(count)}


def with_ids(adata, version):
    adata.var["gene_ids"] = [f"ENSG{number:011}.{version}" for number in range(adata.n_vars)]
    return adata


def test_genes_are_matched_by_id_in_any_order_and_never_filled_in(tmp_path):
    first, second = with_ids(simulated(), 1), with_ids(simulated(), 2)
    second = second[:, np.random.default_rng(0).permutation(200)[:180]].copy()
    second.layers["unspliced"] *= 2  # or it would be refused as a copy
    absent = set(first.var_names) - set(second.var_names)
    second.var_names = "renamed_" + second.var_names
    analysis = Analysis(tmp_path, {"a": first, "b": second})
    spliced = analysis.data["layers/spliced"].toarray()
    np.testing.assert_allclose(spliced[:400], spliced[400:], rtol=1e-6)
    dropped = analysis.table("dropped_genes").query("reason == 'not in every sample'")
    assert set(dropped["gene"]) == absent
    assert analysis.data.obs.index.is_unique


def test_a_sample_with_only_ids_matches_one_with_ids_and_symbols(tmp_path):
    named, bare = with_ids(simulated(), 1), simulated(seed=1)
    bare.var_names = named.var["gene_ids"].to_numpy()
    assert Analysis(tmp_path, {"a": bare, "b": named}).data.var.index[0] == "gene0"


def test_samples_with_different_genes_are_refused(tmp_path):
    other = simulated()
    other.var_names = other.var_names.str.replace("gene", "Other")
    with pytest.raises(InputError, match="Samples a and b name different genes"):
        Analysis(tmp_path, {"a": simulated(), "b": other})


def test_no_smoothing_crosses_conditions(tmp_path):
    sheet = {"condition": ["NA", "NA", "drug"], "day": ["007", "1", "2"]}
    data = Analysis(tmp_path, replicates(3), sheet).data
    condition, sample = data.obs["condition"].to_numpy(), data.obs["sample"].to_numpy()
    for key in ("connectivities", "distances"):
        rows, columns = data[f"obsp/{key}"].nonzero()
        assert (condition[rows] == condition[columns]).all()
        assert (sample[rows] != sample[columns]).any()
    assert (condition[data["joint/indices"]] != condition[:, None]).mean() > 0.3
    assert list(data.obs["day"].cat.categories) == ["007", "1", "2"]


def test_a_time_course_is_not_corrected_away(tmp_path):
    whole = simulated(900, shape="line")
    days = {
        f"day{day}": whole[whole.obs["true_time"] * 2.999 // 1 == day].copy() for day in range(3)
    }
    analysis = Analysis(tmp_path, days)
    time = analysis.data.obs["true_time"].to_numpy()
    assert "obsm/X_pca_harmony" not in analysis.data
    assert np.abs(time[analysis.data["joint/indices"]] - time[:, None]).mean() < 0.03
    assert (analysis.table("sample_qc")["mixing"] < 0.15).all()


def test_a_batch_column_corrects_the_graph_and_not_the_counts(tmp_path):
    samples = replicates(2, 400, batch_effect=0.4)
    plain = Analysis(tmp_path / "plain", samples)
    corrected = Analysis(tmp_path / "corrected", samples, {"batch": ["x", "y"]})
    assert plain.table("sample_qc")["mixing"].max() < 0.2
    assert corrected.table("sample_qc")["mixing"].min() > 0.6
    assert (plain.data["layers/spliced"] != corrected.data["layers/spliced"]).nnz == 0


def test_embeddings_made_sample_by_sample_are_not_pasted_together(tmp_path):
    samples = replicates(2)
    for adata in samples.values():
        adata.obsm["X_umap"] = np.random.default_rng(0).normal(size=(200, 2))
    with pytest.raises(InputError, match="each bring their own embedding"):
        Analysis(tmp_path, samples, input={"embedding": "X_umap"})


def test_a_joint_embedding_and_representation_are_used_as_given(tmp_path):
    samples, rng = replicates(2), np.random.default_rng(0)
    ids = [f"{name}_{cell}" for name, adata in samples.items() for cell in adata.obs_names]
    table = pd.DataFrame(rng.normal(size=(400, 3)), ids, ["tSNE_1", "tSNE_2", "tSNE_3"])
    table.sample(frac=1, random_state=0).to_csv(tmp_path / "cells.csv")
    for adata in samples.values():
        adata.obsm["X_scVI"] = adata.obs[["true_time"]].to_numpy() * np.ones(4)
    names = {"embedding": "tSNE", "representation": "X_scVI"}
    sheet = {"metadata": [tmp_path / "cells.csv"] * 2}
    data = Analysis(tmp_path, samples, sheet, input=names).run("embed").data
    np.testing.assert_allclose(data["obsm/X_umap"], table, rtol=1e-6)
    lineage = data.obs["lineage"].to_numpy()  # the representation cannot tell the lineages apart
    assert (lineage[data["joint/indices"]] != lineage[:, None]).mean() > 0.45


def test_scrublet_removes_doublets_of_unlike_cells(tmp_path):
    types = [simulated(330, genes=600, shape="line", tissue=n, seed=n) for n in range(2)]
    for name in ("spliced", "unspliced"):
        first, second = (adata.layers[name] for adata in types)
        types[0].layers[name] = sparse.vstack([first[:30] + second[:30], first[30:]], "csr")
    adata = ad.concat([types[0], types[1][30:]], index_unique="-")
    analysis = Analysis(tmp_path, {"s": adata}, cells={"detect_doublets": True})
    dropped = analysis.table("dropped_cells")
    assert set(dropped["reason"]) == {"detected as a doublet"}
    assert np.isin(adata.obs_names[:30], dropped["barcode"]).mean() > 0.8
    assert len(dropped) < 40


def compare(folder, stalled, count=3, **sheet):
    samples = {
        f"s{n}": simulated(300, seed=n, batch_effect=0.1, stalled=stalled.get(n, ()))
        for n in range(2 * count)
    }
    sheet["condition"] = ["control"] * count + ["treated"] * count
    return Analysis(folder, samples, sheet).run(*TO_REFIT, "compare_conditions")


def test_a_stalled_lineage_has_the_largest_effects_and_they_are_significant(tmp_path):
    analysis = compare(tmp_path, dict.fromkeys([3, 4, 5], STALLED))
    table = analysis.table("condition_comparison").set_index("cluster")
    assert set(table.nlargest(2, "effect").index) == set(STALLED)
    assert set(table.query("q_value < 0.001 and speed_b < speed_a / 3").index) == set(STALLED)
    assert not analysis.table("sample_agreement")["odd_one_out"].any()


def test_one_odd_sample_is_flagged_and_makes_no_difference_between_conditions(tmp_path):
    analysis = compare(tmp_path, {4: True}, donor=list("abcabc"))
    assert analysis.table("sample_agreement").query("odd_one_out")["sample"].tolist() == ["s4"]
    table = analysis.table("condition_comparison")
    assert table["paired"].all() and (table["q_value"] > 0.05).all()


@pytest.mark.parametrize("design", [{"count": 1}, {"count": 2, "donor": list("aabb")}])
def test_without_replicates_there_is_an_effect_and_no_q_value(tmp_path, design):
    table = compare(tmp_path, {}, **design).table("condition_comparison")
    assert len(table) == 6 and (table["effect"] > 0).all() and table["q_value"].isna().all()
    assert set(table["note"]) == {"too few replicates for a test"}


def test_the_alevin_fry_samples_are_too_shallow(tmp_path, shared_data):
    folder = shared_data / "formats/alevin_fry"
    rows = [
        f"{name}\t{folder / name}\t{folder / 'cell_types.txt'}"
        for name in ("organoid1", "organoid2")
    ]
    (tmp_path / "sheet.tsv").write_text("\n".join(["sample\tpath\tmetadata", *rows]))
    printed = snakemake(tmp_path, "--config", "samples=sheet.tsv", succeeds=False)
    assert "Sample organoid1 is too shallow" in printed
    assert (tmp_path / "results/samples/organoid2/counts.h5ad").exists()


def test_a_rare_cluster_has_an_effect_and_an_absent_one_a_note(tmp_path):
    samples = replicates(4)
    for number, adata in enumerate(samples.values()):
        labels = adata.obs["clusters"].to_numpy(object)
        labels[:3], labels[3] = "rare", "lone" if number == 0 else "rare"
        adata.obs["clusters"] = labels
    analysis = Analysis(tmp_path, samples, {"condition": list("aabb")})
    table = analysis.run(*TO_REFIT, "compare_conditions").table("condition_comparison")
    table = table.set_index("cluster")
    assert table.loc["rare", "effect"] > 0 and np.isnan(table.loc["rare", "q_value"])
    assert table.loc["lone", "note"] == "one of the conditions has no such cells"
    assert table.drop(["rare", "lone"])["q_value"].notna().all()
