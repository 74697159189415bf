"""What all the contrasts share: each cluster's states and axes of flow, and the ratios at rest."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from flowmap_core.maths.arrays import ratio
from flowmap_core.maths.profiles import PSEUDOCOUNT
from flowmap_core.result import Key, Table
from flowmap_pipeline.stages.compare_conditions.ratios import (
    Ratios,
    add_up,
    flow_axes,
    resting_logs,
)
from flowmap_pipeline.stages.compare_conditions.states import States, read_states
from flowmap_pipeline.store.reading import Steps


@dataclass(frozen=True)
class Survey:
    """A list has an entry for each cluster.

    Attributes
    ----------
    progress
        (n,) each cell's position along its cluster's flow, in no particular unit.
    samples, cells
        By sample and cluster: the "flow" and its "variance" on each axis, and the cells behind it.
    """

    names: list[str]
    states: list[States]
    axes: list[np.ndarray]
    rest: np.ndarray
    progress: np.ndarray
    samples: pd.DataFrame
    cells: np.ndarray


def survey(data: Steps) -> Survey:
    obs, principal = data.obs, data[Key.PCA_AXES]
    cluster, names = obs["clusters"].cat.codes.to_numpy(int), list(obs["clusters"].cat.categories)
    even = np.ones((2, len(obs)))
    whole = add_up(data, np.arange(len(cluster)), cluster, even)
    levels = whole.counts[0] / whole.exposure[0, :, None]
    states, flows = read_states(data, levels), cluster_flows(data, names)
    # From a step in the principal axes' scale to one in the log level that the refit uses.
    stretch = ratio(1 + levels, levels + PSEUDOCOUNT * np.average(levels, 0, np.bincount(cluster)))
    axes, pooled, progress = [], [], np.empty(len(obs))
    for number, (own, flow, scale) in enumerate(zip(states, flows, stretch, strict=True)):
        sums, others = whole[np.array([number])], (principal @ own.axes[:, :2]).T * scale
        weights = Ratios.of(sums, np.zeros(1), others).weights
        axes.append(flow_axes(flow, others, weights))
        pooled.append(Ratios.of(sums, np.zeros(1), axes[-1]))
        heading = own.axes @ (own.axes.T @ (ratio(flow, scale) @ principal))
        progress[own.cells] = own.readings.sum(0) @ heading
    rest = resting_logs(pooled, flows)

    groups = obs.groupby(["clusters", "sample"], observed=True)
    units, parts = groups.size().reset_index(name="cells"), []
    sums = add_up(data, np.arange(len(cluster)), groups.ngroup().to_numpy(), even)
    for number, rows in units.groupby(units["clusters"].cat.codes).indices.items():
        found = Ratios.of(sums[rows], np.zeros(len(rows)), axes[number])
        variance = np.outer(found.scarcity, found.reader[:2] ** 2 @ found.noise)
        parts.append(np.hstack([found.flows(found.logs - rest), variance]))
    index = pd.MultiIndex.from_frame(
        units[["sample", "clusters"]].astype(str), None, ["sample", "cluster"]
    )
    columns = pd.MultiIndex.from_product([["flow", "variance"], range(2)])
    samples = pd.DataFrame(np.vstack(parts), index, columns)
    return Survey(names, states, axes, rest, progress, samples, units["cells"].to_numpy())


def cluster_flows(data: Steps, names: list[str]) -> np.ndarray:
    """(c, p) the refitted flow of each cluster, over all its conditions.

    Taking them together keeps the axis free of the noise in their difference. A supported flow
    that opposes the first one is turned round, so that the two do not cancel.
    """
    groups, stored = data[Table.CLUSTER_EVIDENCE], data[Key.GROUP_FLOWS]
    flows, genes = np.zeros((len(names), len(data.var))), data[Key.VELOCITY_GENES].to_numpy()
    for name, rows in groups.groupby("cluster").indices.items():
        own, moving = stored[rows], groups["supported"].to_numpy()[rows]
        signs = np.where(moving & (own @ own[moving.argmax()] < 0), -1, 1)
        weights = groups["cells"].to_numpy()[rows]
        flows[names.index(name), genes] = np.average(own * signs[:, None], 0, weights)
    return flows
