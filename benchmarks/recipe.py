"""The usual Scanpy and scVelo notebook, in one process: the reference for speed and memory."""

import argparse
from pathlib import Path

import scanpy as sc
import scvelo as scv
from scipy import sparse


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--mode", default="stochastic")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--peer", action="store_true", help="with scvelo-rs in scVelo's place")
    given = parser.parse_args()
    if given.peer:
        import scvelo_rs.patch  # noqa: F401

    adata = sc.read_h5ad(given.counts)
    if adata.X is None:
        adata.X = adata.layers["spliced"].copy()
    scv.pp.filter_and_normalize(adata, min_shared_counts=20)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=min(2000, adata.n_vars), subset=True)
    sc.pp.pca(adata, n_comps=30)
    # The exact search is the quicker one on few cores, so the comparison favours the recipe.
    sc.pp.neighbors(adata, n_neighbors=30, transformer="sklearn")
    adata.obsp = {name: sparse.csr_matrix(graph) for name, graph in adata.obsp.items()}
    sc.tl.umap(adata)
    scv.pp.moments(adata, n_neighbors=None)
    if given.mode == "dynamical":
        scv.tl.recover_dynamics(adata, n_jobs=given.cores, show_progress_bar=False)
    scv.tl.velocity(adata, mode=given.mode)
    scv.tl.velocity_graph(adata, n_jobs=given.cores, show_progress_bar=False)
    scv.tl.velocity_embedding(adata, basis="umap")
    figure = scv.pl.velocity_embedding_stream(adata, color="clusters", show=False).figure
    figure.savefig(given.out.with_suffix(".png"))
    adata.write_h5ad(given.out)


if __name__ == "__main__":
    main()
