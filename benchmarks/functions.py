"""Time the three Python functions on a noisy surface, each cell with about 45 neighbours."""

import argparse
import time

import numpy as np

from flowmap_core import fit_spline, project_velocities, transition_scores
from flowmap_core.maths.graph import connectivities
from flowmap_core.maths.neighbours import nearest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[3000, 100_000])
    parser.add_argument("--genes", type=int, default=800)
    given = parser.parse_args()
    rng = np.random.default_rng(0)
    for cells in given.cells:
        Z = rng.normal(size=(cells, 2))
        X = np.sin(Z @ rng.normal(size=(2, given.genes)), dtype=np.float32)
        X += rng.standard_normal(X.shape, np.float32) / 3
        V = rng.standard_normal(X.shape, np.float32)
        graph = connectivities(*nearest(X[:, :30], 29))
        marks = [time.perf_counter()]
        spline = fit_spline(Z, X)
        marks.append(time.perf_counter())
        project_velocities(spline, Z, V)
        marks.append(time.perf_counter())
        transition_scores(X, V, graph)
        marks.append(time.perf_counter())
        fit, projection, scores = np.diff(marks)
        print(
            f"{cells:,} cells, {graph.nnz / cells:.0f} neighbours: spline {fit:.2f} s, projection "
            f"{projection:.2f} s, scores {scores:.2f} s, together {marks[-1] - marks[0]:.2f} s"
        )


if __name__ == "__main__":
    main()
