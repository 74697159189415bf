"""What the shortcuts for large cohorts cost: in the graph, the UMAP and the arrows."""

import argparse
from pathlib import Path

import numpy as np
from scoring import true_arrows, truth_scores

from flowmap_core.maths.arrays import capped_sample
from flowmap_core.maths.neighbours import nearest
from flowmap_core.result import Key
from flowmap_pipeline.stages.embed import umap
from flowmap_pipeline.store.reading import Steps


def overlap(wanted: np.ndarray, found: np.ndarray) -> float:
    return float(np.mean([np.isin(a, b).mean() for a, b in zip(wanted, found, strict=True)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path, help="a finished OUTDIR/cohorts/COHORT")
    parser.add_argument("--full-umap", action="store_true", help="also lay out every cell (slow)")
    parser.add_argument("--fork", type=float, help="score the arrows of a tree that forks then")
    given = parser.parse_args()
    data = Steps(
        *(given.cohort / f"steps/{n}.h5" for n in ("preprocess", "embedding", "projection"))
    )
    points = data.neighbour_space()
    indices, some = data[Key.JOINT_NEIGHBOURS], capped_sample(len(points), 1000, 0)
    exact = nearest(points, indices.shape[1] + 1, points[some])[0][:, 1:]
    print(f"recall of exact neighbours: {overlap(exact, indices[some]):.3f}")
    layouts = {"as run": data[Key.EMBEDDING]}
    if given.full_umap:
        options = data.uns["flowmap"]["parameters"]["embedding"] | {"seed": 0, "exact": True}
        layouts["full UMAP"] = umap(points, indices, data[Key.JOINT_DISTANCES], **options)
    for name, Z in layouts.items():
        kept = overlap(exact, nearest(Z, len(Z) // 100, Z[some])[0])
        print(f"exact neighbours within the nearest 1% of the embedding, {name}: {kept:.3f}")
    if given.fork is not None:
        Z, truth = data[Key.EMBEDDING], data.obs.astype({"lineage": str})
        for key in (Key.ARROWS, Key.CELL_ARROWS):
            scores = truth_scores(data[key], true_arrows(Z, truth, fork=given.fork))
            print(key.entry, ", ".join(f"{name} {value:.4f}" for name, value in scores.items()))


if __name__ == "__main__":
    main()
