"""One file that holds a cohort, and cohorts whose files do not fit together."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from inputs import writers as w
from inputs.studies import library, sizes, study, table
from scipy import sparse

import flowmap_pipeline as fm
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.notebook.matching import match_cells
from flowmap_pipeline.stages.assemble import cell_table
from flowmap_pipeline.store.reading import Steps

DESIGN = pd.DataFrame(
    {"condition": ["wt", "wt", "+LPS", "+LPS"], "donor": list("2121"), "time": ["E9.5", "E10"] * 2},
    index=["wt2", "wt1", "lps2", "lps1"],
)


def merged(parts, **columns):
    adata = ad.concat(parts, label="sample")
    adata.obs = adata.obs.assign(**columns)
    return adata


def saved(folder, adata, name="m.h5ad"):
    adata.write_h5ad(folder / name)
    return name


@pytest.fixture
def two():
    return {"a": library(0), "b": library(1)}


def test_separate_files_a_merged_h5ad_and_a_combined_loom_give_the_same_tables(tmp_path):
    parts = {name: library(seed) for seed, name in enumerate(DESIGN.index)}
    sheet = ["sample,path,condition,donor,time"]
    for name, part in parts.items():
        sheet.append(",".join([name, saved(tmp_path, part, f"{name}.h5ad"), *DESIGN.loc[name]]))
    whole = merged(parts)
    whole.obs = whole.obs.astype({"sample": str}).join(DESIGN, on="sample")
    w.combined_loom(tmp_path / "m.loom", parts)
    cells = whole.obs.set_axis(whole.obs["sample"] + "_" + whole.obs_names + "-1")
    cells.drop(columns="sample").sample(frac=1, random_state=0).to_csv(tmp_path / "cells.csv")

    first = study(tmp_path, sheet)
    from_loom = study(tmp_path, ["sample,path,metadata", "m,m.loom,cells.csv"])
    for other in (study(tmp_path, saved(tmp_path, whole)), from_loom):
        for name in ("sample", *DESIGN):
            assert other.obs[name].array.equals(first.obs[name].array)
        assert list(other.obs["clusters"]) == list(first.obs["clusters"])
        assert not [name for name in other.obs if name.endswith("_input")]
        assert (other["obsp/connectivities"] != first["obsp/connectivities"]).nnz == 0
        for name in first.uns["flowmap"]["tables"]:
            pair = [
                table(x, name).drop(columns=["format", "match_rate"], errors="ignore")
                for x in (first, other)
            ]
            pd.testing.assert_frame_equal(*pair)
    assert list(first.obs["condition"].cat.categories) == ["wt", "+LPS"]
    assert list(from_loom.obs.index) == list(cells.index)


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_users_order_of_conditions_is_kept(tmp_path, two, shuffled):
    adata = merged(two, condition=pd.Categorical(np.repeat(["ko", "wt"], 120), ["wt", "no", "ko"]))
    order = np.random.default_rng(0).permutation(240) if shuffled else np.arange(240)
    obs = study(tmp_path, saved(tmp_path, adata[order].copy())).obs
    assert list(obs["condition"].cat.categories) == ["wt", "ko"]
    assert list(obs["condition"]) == list(adata.obs["condition"][obs.index])


@pytest.mark.parametrize(
    ("times", "asked", "categories"),
    [
        (np.repeat([12.1, 7], 120).astype("f4"), None, ["12.1", "7"]),
        (np.tile(["day 10", "day 07"], 120), None, ["day 07", "day 10"]),
        (np.linspace(0, 1, 240), None, None),
        (np.linspace(0, 1, 240).round(1), None, None),
        (np.arange(240), None, None),
        (np.repeat(["morning", "evening"], 120), None, None),
        (np.repeat([1, 2], 120), False, None),
        (np.tile([0.1, 0.2], 120), "time", ["0.1", "0.2"]),
    ],
)
def test_time_is_a_time_of_sampling_and_never_a_pseudotime(tmp_path, two, times, asked, categories):
    obs = study(tmp_path, saved(tmp_path, merged(two, time=times)), input={"time": asked}).obs
    if categories:
        assert list(obs["time"].cat.categories) == categories and "time_input" not in obs
        assert (obs.groupby("sample", observed=True)["time"].nunique() == 1).all()
    else:
        assert "time" not in obs and list(obs["time_input"]) == list(times)
        assert obs["sample"].nunique() == 2


def test_cells_that_a_table_leaves_out_keep_their_librarys_design(tmp_path, two):
    w.combined_loom(tmp_path / "m.loom", two)
    obs = merged(two, condition=np.repeat(["x", "y"], 120), time=np.repeat(["1.10", "2"], 120)).obs
    obs.set_axis(obs.index + np.repeat(["_2", "_1"], 120))[20:-20].to_csv(tmp_path / "t.csv")
    sheet = ["sample,path,metadata", "m,m.loom,t.csv"]
    data = study(tmp_path, sheet)
    assert list(data.obs["time"]) == list(obs["time"]) and sizes(data) == {"a": 120, "b": 120}
    assert sizes(study(tmp_path, sheet, input={"only_listed": True})) == {"a": 100, "b": 100}


def test_a_merged_file_can_be_pooled_and_one_samples_lanes_are_not_split(tmp_path, two):
    w.combined_loom(tmp_path / "m.loom", two)
    assert sizes(study(tmp_path, "m.loom")) == {"a": 120, "b": 120}
    assert sizes(study(tmp_path, "m.loom", input={"sample": False})) == {"m": 240}
    lanes = merged(two, library=lambda obs: obs["sample"], sample="mouse")
    assert sizes(study(tmp_path, saved(tmp_path, lanes))) == {"m": 240}


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("in_table", [False, True])
def test_a_hashed_library_gives_each_row_its_own_cells(tmp_path, copied, in_table):
    adata = library(0, 200)
    calls = np.array(["ctrl", "drug"] * 4 + ["Doublet", "Negative"]).take(np.arange(200) % 10)
    adata.obs["sample"] = calls
    adata.obs.to_csv(tmp_path / "t.csv")
    adata.obs = adata.obs[[]] if in_table else adata.obs
    names = {n: saved(tmp_path, adata, f"{n if copied else 'm'}.h5ad") for n in ("ctrl", "drug")}
    rows = [f"{name},{file},{'t.csv' * in_table},{name}" for name, file in names.items()]
    listed = study(tmp_path, ["sample,path,metadata,condition", *rows])
    whole = study(tmp_path, ["sample,path,metadata", f"all,{names['ctrl']},{'t.csv' * in_table}"])
    for data in (listed, whole):
        assert sizes(data) == {"ctrl": 80, "drug": 80}
        assert list(data.obs["sample"]) == list(pd.Series(calls, adata.obs_names)[data.obs.index])


def test_each_row_of_a_shared_library_may_have_its_own_table(tmp_path):
    adata = library(0)
    adata.obs[:50].to_csv(tmp_path / "x.csv")
    adata.obs[50:].to_csv(tmp_path / "y.csv")
    rows = [f"{name},{saved(tmp_path, adata)},{name}.csv" for name in "xy"]
    assert sizes(study(tmp_path, ["sample,path,metadata", *rows])) == {"x": 50, "y": 70}


def test_a_pool_that_was_run_in_two_lanes_gains_no_replicates(tmp_path, two):
    for name, lane in two.items():
        lane.obs["sample"] = np.repeat(["m1", "m2"], 60)
        saved(tmp_path, lane, f"{name}.h5ad")
    obs = study(tmp_path, ["sample,path", "a,a.h5ad", "b,b.h5ad"]).obs
    donors = dict(zip(obs["sample"], obs["donor"], strict=True))
    assert donors == {"a_m1": "m1", "a_m2": "m2", "b_m1": "m1", "b_m2": "m2"}


def test_a_lineage_may_have_few_cells_in_one_of_its_files(tmp_path, two):
    ad.concat(two, index_unique="_").obs[40:126].to_csv(tmp_path / "t.csv")
    rows = [f"{name},{saved(tmp_path, part, f'{name}.h5ad')},t.csv" for name, part in two.items()]
    data = study(tmp_path, ["sample,path,metadata", *rows], input={"only_listed": True})
    assert sizes(data) == {"a": 80, "b": 6}


def test_hashtag_doublets_make_no_sample_or_condition(tmp_path):
    adata = library(0, 200)
    calls = np.repeat(["x", "y", "x_y"], [90, 90, 20])
    adata.obs = adata.obs.assign(
        sample=calls, condition=calls, predicted_doublet=np.arange(200) < 5
    )
    adata.obs["HTO_classification.global"] = np.where(calls == "x_y", "Doublet", "Singlet")
    data = study(tmp_path, saved(tmp_path, adata))
    assert sizes(data) == {"x": 85, "y": 90}
    assert list(data.obs["condition"].cat.categories) == ["x", "y"]


def test_tiny_and_failed_samples_do_not_stop_a_merged_file(two, caplog):
    failed = library(3, 60, depth=10)
    adata = merged(two | {"tiny": library(2, 3), "lone": library(4, 1), "failed": failed})
    result = fm.analyse(adata, progress=False)
    assert sizes(result) == {"a": 120, "b": 120, "tiny": 3, "lone": 1}
    assert list(cell_table(Steps(result))["cell"]) == list(adata.obs_names[:244])
    assert "No cell of sample failed passes" in caplog.text


def test_columns_that_are_not_the_design_give_way_without_loss(tmp_path, two):
    adata = merged(two, condition="old", condition_input="older", batch=np.repeat([0, 1], 120))
    obs = study(tmp_path, ["sample,path,condition", f"m,{saved(tmp_path, adata)},new"]).obs
    names = ["condition", "condition_input_input", "condition_input", "batch_input"]
    assert obs[names].iloc[0].tolist() == ["new", "old", "older", 0] and "batch" not in obs


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"condition": list("xy"), "run": [1, 2]}, {"batch": "run"}, "wholly in one batch"),
        ({"condition": ["KO", "ko"]}, {}, "'ko' is nearly 'KO'"),
    ],
)
def test_the_cells_own_design_is_checked_like_a_sheets(tmp_path, two, columns, settings, message):
    adata = merged(two, **{name: np.repeat(pair, 120) for name, pair in columns.items()})
    with pytest.raises(InputError, match=message):
        study(tmp_path, saved(tmp_path, adata), input=settings)


def test_the_same_cells_twice_are_refused(tmp_path):
    adata = library(0)
    copy = adata[40:, ::-1].copy()
    copy.obs_names = w.random_barcodes(80, 7)
    one, other = saved(tmp_path, adata), saved(tmp_path, copy, "copy.h5ad")
    twice = saved(tmp_path, ad.concat([adata, adata], index_unique="-"), "twice.h5ad")
    for sheet, message in [
        (["sample,path", f"a,{one}", f"b,{other}"], "a and b hold the same cells twice: 80"),
        (["sample,path", f"a,{one}", f"b,{one}"], "the same counts are in 2 rows"),
        (twice, "twice holds the same cells twice: 120"),
    ]:
        with pytest.raises(InputError, match=message):
            study(tmp_path, sheet)


def test_a_library_counted_by_chromosome_is_refused(tmp_path):
    parts = {name: library(0) for name in ("chr1", "chr2")}
    for number, (name, part) in enumerate(parts.items()):
        mask = sparse.diags(1.0 * (np.arange(80) % 2 == number))
        part.layers = {layer: sparse.csr_matrix(x @ mask) for layer, x in part.layers.items()}
        saved(tmp_path, part, f"{name}.h5ad")
    w.combined_loom(tmp_path / "m.loom", parts)
    for sheet in ("m.loom", ["sample,path", "a,chr1.h5ad", "b,chr2.h5ad"]):
        with pytest.raises(InputError, match="chromosome by chromosome"):
            study(tmp_path, sheet)


def numbered(parts, folder, second, column="leiden"):
    """A sheet of two files, whose labels are numbers. Those of the second go through `second`."""
    for (name, part), change in zip(parts.items(), (lambda x: x, second), strict=True):
        codes = part.obs.pop("clusters").cat.codes.to_numpy()
        part.obs[column if name == "b" else "leiden"] = pd.Categorical(change(codes))
        saved(folder, part, f"{name}.h5ad")
    return ["sample,path", "a,a.h5ad", "b,b.h5ad"]


def test_numbers_from_one_clustering_are_pooled_across_files(tmp_path):
    parts = {name: library(seed, 200, batch_effect=0.3) for seed, name in enumerate("ab")}
    data = study(tmp_path, numbered(parts, tmp_path, lambda codes: codes))
    assert list(data.obs["clusters"]) == list(data.obs["leiden"])


@pytest.mark.parametrize(
    ("second", "column"),
    [
        (lambda codes: codes.max() - codes, "leiden"),
        (lambda codes: np.choose(codes, [0, 1, 2, 5, 4, 3]), "leiden"),
        (lambda codes: np.arange(len(codes)) % 6, "leiden"),
        (lambda codes: codes, "seurat_clusters"),
        (lambda codes: np.array(list("uvwxyz"))[codes], "cell_type"),
    ],
)
def test_labels_that_were_made_apart_are_never_pooled(tmp_path, two, caplog, second, column):
    sheet = numbered(two, tmp_path, second, column)
    data = study(tmp_path, sheet)
    assert data.uns["flowmap"]["labels"] == "leiden" and "clustered anew" in caplog.text
    assert list(data.obs["clusters_input"][120:]) == list(two["b"].obs[column].astype(str))
    with pytest.raises(InputError, match="Label all the cells together"):
        study(
            tmp_path,
            sheet,
            cells={"keep_labels": ["0", "1", "2", "3", "4", "5"]},
            graph={"n_neighbors": 9},
        )


def test_in_one_file_only_numbers_that_plainly_disagree_are_replaced(tmp_path, two):
    adata = merged(two)
    codes = adata.obs.pop("clusters").cat.codes.to_numpy()
    apart = np.where(adata.obs["sample"] == "a", codes, 5 - codes)
    for numbers, asked, source in [
        (np.arange(240) % 3, None, "user"),
        (apart, None, "leiden"),
        (apart, "leiden", "user"),
    ]:
        adata.obs["leiden"] = numbers
        data = study(tmp_path, saved(tmp_path, adata), input={"labels": asked})
        assert data.uns["flowmap"]["labels"] == source


def test_unlike_files_that_are_each_one_cluster_are_not_one_cell_type(tmp_path):
    parts = {name: library(seed, tissue=seed) for seed, name in enumerate("ab")}
    for part in parts.values():
        part.obs["clusters"] = pd.Categorical(["x"] * 120)
    obs = study(tmp_path, numbered(parts, tmp_path, lambda codes: codes)).obs
    assert (obs.groupby("clusters", observed=True)["sample"].nunique() == 1).all()


def test_label_order_and_colours_survive_files_that_each_lack_a_label(tmp_path, two):
    order = list(two["a"].obs["clusters"].cat.categories[::-1])
    colours = [f"#0000{number}0" for number in range(len(order))]
    for (name, part), absent in zip(two.items(), order[1:3], strict=True):
        labels = part.obs.pop("clusters")
        part.obs["cell_type"] = pd.Categorical(labels.where(labels != absent, order[0]), order)
        part.uns["cell_type_colors"] = colours
        saved(tmp_path, part, f"{name}.h5ad")
    data = study(tmp_path, ["sample,path", "a,a.h5ad", "b,b.h5ad"])
    assert list(data.obs["clusters"].cat.categories) == order
    assert list(data.uns["clusters_colors"]) == colours


@pytest.mark.parametrize("reordered", [False, True])
def test_repeated_symbols_are_matched_only_in_the_same_order(tmp_path, reordered):
    sheet = ["sample,path"]
    for seed, ending in enumerate(["", ".1", "-1"]):
        part = library(seed)
        part.var.index = ["A", "B", f"A{ending}", *part.var_names[3:]]
        part = part[:, ::-1].copy() if reordered and ending == ".1" else part
        sheet.append(f"s{seed},{saved(tmp_path, part, f'{seed}.h5ad')}")
    dropped = table(study(tmp_path, sheet, genes={"min_shared_counts": 1}), "dropped_genes")
    assert set(dropped["reason"]) == ({"repeated symbol"} if reordered else set())


def test_a_filter_that_finds_no_mitochondrial_gene_says_so(tmp_path, two, caplog):
    for part in two.values():
        part.var["gene_ids"] = [f"ENSG{number:011}" for number in range(80)]
    two["a"].var_names = ["MT-CO1", *two["a"].var_names[1:]]
    two["b"].var_names = two["b"].var.pop("gene_ids").to_numpy()
    rows = [f"{name},{saved(tmp_path, part, f'{name}.h5ad')}" for name, part in two.items()]
    qc = table(study(tmp_path, ["sample,path", *rows]), "sample_qc")
    assert (qc["median_mito_share"] > 0).all() and "mitochondrial" not in caplog.text
    study(tmp_path, "b.h5ad")
    assert "No mitochondrial gene (MT- or mt-) was found in b" in caplog.text


def test_the_users_names_reach_the_result_and_lead_back_to_either_object(tmp_path, two):
    two["b"].obs_names = [*two["a"].obs_names[:2], *two["b"].obs_names[2:]]
    own = ad.concat(two, index_unique="_")
    own.obs[30:].to_csv(tmp_path / "t.csv")
    rows = [f"{name},{saved(tmp_path, part, f'{name}.h5ad')},t.csv" for name, part in two.items()]
    data = study(tmp_path, ["sample,path,metadata", *rows])
    assert list(data.obs.index[30:]) == list(own.obs_names[30:])
    result = ad.AnnData(obs=data.obs, uns=data.uns)
    looms = [f"{name}:{cell}x" for name, part in two.items() for cell in part.obs_names]
    for names in (own.obs_names, looms):
        theirs = ad.AnnData(obs=pd.DataFrame(index=names[::-1]))
        assert list(match_cells(theirs, result)) == list(range(240))[::-1]
