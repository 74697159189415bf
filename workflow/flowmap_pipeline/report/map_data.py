"""What the interactive map draws: a sample of the cells, their neighbours, and the flow."""

from base64 import b64encode
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.colors import to_hex

from flowmap_core.maths.groups import cell_groups, conditions
from flowmap_core.plots import flow, style
from flowmap_core.result import SPACES, Key, Table
from flowmap_pipeline.inputs.gene_lists import featured_genes
from flowmap_pipeline.settings.model import Figures
from flowmap_pipeline.store.reading import Steps

MOST_CELLS, MOST_EDGES = 10_000, 300_000  # an edge adds 16 bytes to the page
RARE_CELLS = 30  # shown of every cluster in every condition
CLUSTER_GENES, MOST_DRIVERS = 3, 24  # a gene adds 5 bytes for each cell
SCORED_SPACES = ("genes", "embedding")


def map_data(data: Steps, adata: AnnData, settings: Figures) -> dict[str, Any]:
    """Per-cell arrays list the shown cells first, then their other neighbours."""
    shown = shown_cells(adata.obs)
    edges = {space: read_cosines(data, space, shown) for space in SCORED_SPACES}
    targets = edges["genes"].indices  # the spaces share one graph
    cells = np.concatenate([shown, np.setdiff1d(targets, shown)])
    place = np.empty(adata.n_obs, int)
    place[cells] = np.arange(len(cells))
    Z, U = flow.plane(adata)
    extent, speed = float(np.ptp(Z, axis=0).max()), flow.fast(U)
    origin = Z.min(0)
    Z = (Z - origin) / extent  # so that rounding costs every embedding the same
    solid = flow.solid_cells(adata, settings.fade_unsupported)
    moving, lengths = flow.readable(U[shown], speed)
    arrows = np.zeros((len(shown), 2))
    arrows[moving] = lengths
    names = conditions(adata.obs)
    members = [names == name for name in names.categories]
    anchors, places, _ = flow.name_places(adata, Z, 0.022)
    return {
        "tau": Key.TAU.of(adata),
        "shown": len(shown),
        "names": adata.obs_names[cells].tolist(),
        "rows": packed(cells, "uint32"),
        "x": packed(Z[cells, 0]),
        "y": packed(Z[cells, 1]),
        "u": packed(arrows[:, 0]),
        "v": packed(arrows[:, 1]),
        "solid": packed(solid[shown], "uint8"),
        "inks": {"solid": style.INK, "faded": style.FADED},
        "clusters": categorical(
            "Cluster", adata.obs["clusters"].array[cells], style.palette(adata)
        ),
        "marks": {"text": style.map_names(adata), "at": rounded(places), "to": rounded(anchors)},
        "conditions": categorical("Condition", names[shown]),
        "samples": categorical("Sample", adata.obs["sample"].array[shown]),
        "measures": measures(data, adata, shown, settings),
        "ramp": [to_hex(colour) for colour in style.RAMP(np.linspace(0, 1, 64))],
        "flows": [strokes(Z[some], U[some], solid[some], speed) for some in members],
        "starts": packed(edges["genes"].indptr, "uint32"),
        "targets": packed(place[targets], "uint32"),
        "cosines": {space: packed(matrix.data) for space, matrix in edges.items()},
    }


def shown_cells(obs: pd.DataFrame) -> np.ndarray:
    """A random sample that fits the page, topped up so that no rare cluster is missing."""
    most = min(
        MOST_CELLS,
        int(MOST_EDGES / max(obs[SPACES["genes"].measure("neighbours").entry].mean(), 1)),
    )
    if len(obs) <= most:
        return np.arange(len(obs))
    order = np.random.default_rng(0).permutation(len(obs))
    group = pd.Series(cell_groups(obs)[0][order])
    rank = group.groupby(group).cumcount().clip(upper=RARE_CELLS)
    return np.sort(order[np.argsort(rank.to_numpy(), kind="stable")[:most]])


def read_cosines(data: Steps, space: str, cells: np.ndarray) -> Any:
    """Rows of cosines from which the page can work out the scores at any tau.

    An undefined cosine stays NaN where the step scores 0. It becomes infinite where the cell has
    no velocity, so that the step shares a uniform score.
    """
    cosines = data[SPACES[space].cosines][cells]
    undefined = np.flatnonzero(np.isnan(cosines.data))
    if len(undefined):
        rows = cells[np.searchsorted(cosines.indptr, undefined, side="right") - 1]
        scores = data[SPACES[space].scores][rows, cosines.indices[undefined]]
        cosines.data[undefined[np.asarray(scores).ravel() > 0]] = np.inf
    return cosines


def measures(
    data: Steps, adata: AnnData, cells: np.ndarray, settings: Figures
) -> list[dict[str, Any]]:
    genes = np.array(
        list(dict.fromkeys([*drivers(adata), *featured_genes(adata.var, settings.genes)]))
    )
    speed, error = (key.of(adata).array[cells] for key in (Key.SPEED, Key.UNCERTAINTY))
    expression = zip(adata.var_names[genes], data.layer(Key.MS, genes, cells).T, strict=True)
    columns = [
        ("Speed", "speed in the embedding", speed),
        ("Uncertainty", "standard error of the direction, in degrees", error),
        *((f"Gene {gene}", "smoothed spliced counts", values) for gene, values in expression),
    ]
    return [
        {
            "name": name,
            "unit": unit,
            "values": packed(values),
            "top": np.nanpercentile(values, 99).item(),
        }
        for name, unit, values in columns
    ]


def drivers(adata: AnnData) -> np.ndarray:
    """The leading genes of each supported cluster, from the best-supported one down."""
    genes = Table.DRIVER_GENES.of(adata).query("rank <= @CLUSTER_GENES")
    genes = genes.merge(Table.CLUSTER_EVIDENCE.of(adata)[["cluster", "condition", "statistic"]])
    names = genes.sort_values(["statistic", "rank"], ascending=[False, True])["gene"].unique()
    return adata.var_names.get_indexer(names[:MOST_DRIVERS])


def categorical(name: str, values: pd.Categorical, colours: Any = None) -> dict[str, Any]:
    labels = [str(label) for label in values.categories]
    colours = [to_hex(colour) for colour in colours or style.distinct_colours(len(labels))]
    return {
        "name": name,
        "labels": labels,
        "colours": colours,
        "codes": packed(values.codes, "uint16"),
    }


def strokes(Z: np.ndarray, U: np.ndarray, solid: np.ndarray, speed: float) -> dict[str, Any]:
    lines, widths, heads = flow.strokes(Z, U, solid, 1, speed)
    return {
        "lines": [rounded(line.points) for line in lines],
        "heads": [rounded(head) for head in heads],
        "widths": np.round(widths, 2).tolist(),
        "solid": [line.solid for line in lines],
    }


def rounded(points: np.ndarray) -> list[list[float]]:
    """The x and the y of (k, 2) points."""
    return points.T.round(4).tolist()


def packed(values: Any, dtype: str = "float32") -> dict[str, str]:
    little_endian = np.asarray(values, np.dtype(dtype).newbyteorder("<"))
    return {"dtype": dtype, "base64": b64encode(little_endian.tobytes()).decode()}
