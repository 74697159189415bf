"""Where the cells are: each cluster's share of them, and how far along it they sit."""

import numpy as np
import pandas as pd

from flowmap_core.maths import replicates
from flowmap_core.maths.arrays import ratio
from flowmap_core.maths.groups import conditions
from flowmap_pipeline.stages.compare_conditions.contrast import FEWEST_CELLS
from flowmap_pipeline.stages.compare_conditions.design import Design
from flowmap_pipeline.stages.compare_conditions.states import within
from flowmap_pipeline.stages.compare_conditions.survey import Survey
from flowmap_pipeline.stages.compare_conditions.tables import q_values
from flowmap_pipeline.stages.refit_velocities.timing import cell_times


def cluster_shares(obs: pd.DataFrame) -> pd.DataFrame:
    """Each cluster's share of each sample's cells, with the sample's time if it has one."""
    keys = pd.DataFrame({"sample": obs["sample"].array, "condition": conditions(obs)})
    if "time" in obs:
        keys = keys.assign(time=obs["time"].astype(str).array, time_value=cell_times(obs))
    groups = keys.groupby(list(keys), observed=True, dropna=False)
    counts = pd.crosstab(groups.ngroup().to_numpy(), obs["clusters"].array, colnames=["cluster"])
    cells = counts.stack().rename("cells").reset_index("cluster")
    rows = groups.size().reset_index()[list(keys)].join(cells)
    rows["share"] = rows["cells"] / rows.groupby(level=0)["cells"].transform("sum")
    return rows.astype({"sample": str, "condition": str, "cluster": str})


def compare_composition(
    obs: pd.DataFrame, cohort: Survey, design: Design, pair: tuple[str, str]
) -> pd.DataFrame:
    """`shift` is how much later in a cluster the second condition's cells sit.

    Its unit is the standard deviation of one sample's cells along the cluster's flow.
    """
    members, sample = design.members(pair), obs["sample"].cat.codes.to_numpy()
    totals = design.table["cells"].to_numpy()
    second = (design.table["condition"] == pair[1]).to_numpy()
    whole = design.model(pair, members, np.ones(len(members)))
    table = pd.DataFrame({"cluster": cohort.names, "shift": np.nan})
    tests: dict[str, dict[int, list[float]]] = {"share": {}, "shift": {}}
    for number, states in enumerate(cohort.states):
        replicate, progress = design.of_cell[states.cells], cohort.progress[states.cells]
        counts = np.bincount(replicate, minlength=len(totals))
        shares = (counts / totals)[members, None]
        table.loc[number, ["share_a", "share_b"]] = np.ravel(whole.means(shares)).clip(0, 1)
        if not whole.note:  # on this scale, the sampling of n cells has a variance of 1 / 4n
            expected = whole.spread(0.25 / totals[members][whole.used])
            found = whole.fit(np.arcsin(np.sqrt(shares)))
            tests["share"][number] = [*np.ravel(found), float(expected), whole.freedom]
        some = members[counts[members] >= FEWEST_CELLS]
        if len(set(second[some])) == 2:
            model = design.model(pair, some, np.ones(len(some)))
            spread = within(progress[:, None], sample[states.cells]).std()
            places = ratio(
                np.bincount(replicate, progress, len(totals))[some], counts[some] * spread
            )
            found = model.fit(places[:, None])
            table.loc[number, "shift"] = found[0][0]
            if not model.note:
                expected = model.spread(1 / counts[some][model.used])
                tests["shift"][number] = [*np.ravel(found), float(expected), model.freedom]
    for name, each in tests.items():
        p = np.full(len(table), np.nan)
        if each:
            difference, variance, expected, freedom = np.array(list(each.values())).T
            variance, freedom = replicates.moderated(variance, expected, freedom)
            p[list(each)] = replicates.p_values(difference, np.maximum(variance, expected), freedom)
        table[f"{name}_p_value"], table[f"{name}_q_value"] = p, q_values(p)
    return table
