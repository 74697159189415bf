"""Time the import of a STARsolo raw folder: millions of barcodes, of which few are cells."""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import sparse
from scipy.io import mmwrite

from flowmap_pipeline.settings.model import Input

GENES = 36_000
CELL_DEPTH = 6_000
# Reads in the droplets that hold only ambient RNA, and in barcodes that are sequencing errors.
AMBIENT_DEPTH, AMBIENT_PER_CELL = 50, 8
STRAY_DEPTH, STRAY_PER_CELL = 1.5, 100
SHARES = {"spliced": 0.7, "unspliced": 0.22, "ambiguous": 0.08}


def write_raw(folder: Path, barcodes: int, cells: int) -> int:
    """Write the folder as STAR does, with one pattern of entries for all three matrices."""
    rng = np.random.default_rng(0)
    depths = np.zeros(barcodes, dtype=int)
    kinds = [
        rng.lognormal(np.log(CELL_DEPTH), 0.3, cells),
        np.full(AMBIENT_PER_CELL * cells, AMBIENT_DEPTH),
        np.full(STRAY_PER_CELL * cells, STRAY_DEPTH),
    ]
    means = np.concatenate(kinds)[:barcodes]
    depths[rng.permutation(barcodes)[: len(means)]] = rng.poisson(means)
    weights = rng.lognormal(0, 2.2, GENES)
    pool = rng.choice(GENES, 2**22, p=weights / weights.sum()).astype(np.int32)
    reads = pool[rng.integers(len(pool), size=depths.sum())]
    total = sparse.csc_matrix((np.ones_like(reads), reads, np.r_[0, depths.cumsum()]))
    total.resize(GENES, barcodes)
    total.sum_duplicates()

    folder.mkdir(parents=True)
    left, share_left = total.data, 1.0
    for name, share in SHARES.items():
        total.data = rng.binomial(left, min(1, share / share_left))
        left, share_left = left - total.data, share_left - share
        mmwrite(folder / f"{name}.mtx", total, symmetry="general")
    lines = np.full((barcodes, 17), ord("\n"), dtype=np.uint8)
    for place in range(16):
        lines[:, place] = np.frombuffer(b"ACGT", np.uint8)[np.arange(barcodes) >> 2 * place & 3]
    lines.tofile(folder / "barcodes.tsv")
    features = (f"ENSG{i:011}\tGene{i}\tGene Expression\n" for i in range(GENES))
    (folder / "features.tsv").write_text("".join(features))
    return total.nnz


def measure(folder: Path, out: Path) -> tuple[int, float, float]:
    """The cells found, the seconds taken and the peak memory in GB, as the import job runs it."""
    start = time.perf_counter()
    from flowmap_pipeline.stages.import_sample import import_sample

    adata = import_sample("raw", folder, settings=Input())
    adata.write_h5ad(out)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return adata.n_obs, time.perf_counter() - start, peak / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--barcodes", type=int, default=6_000_000)
    parser.add_argument("--cells", type=int, default=10_000)
    args = parser.parse_args()
    # Each part has a fresh process, so that the peak memory is the import's alone.
    context = multiprocessing.get_context("spawn")
    with (
        TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool,
    ):
        folder = Path(scratch) / "Solo.out/Velocyto/raw"
        entries = pool.submit(write_raw, folder, args.barcodes, args.cells).result()
        cells, seconds, peak = pool.submit(measure, folder, Path(scratch) / "counts.h5ad").result()
    print(f"{args.barcodes:,} barcodes, {entries:,} entries in each matrix")
    print(f"{cells:,} of {args.cells:,} cells imported in {seconds:.1f} s, peak {peak:.2f} GB")


if __name__ == "__main__":
    main()
