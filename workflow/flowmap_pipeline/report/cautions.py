"""What a reader should distrust. The limits are rules of thumb; docs/report.md lists them."""

from collections.abc import Iterator

import numpy as np
from anndata import AnnData

from flowmap_core.maths.groups import conditions
from flowmap_core.result import SIGNIFICANT, SPACES, Key, Table
from flowmap_pipeline.report.verdict import REVERSAL, Finding
from flowmap_pipeline.words import groups, listed

FEWEST_COUNTS, LEAST_OF_TYPICAL = 1000, 0.5
LEAST_UNSPLICED, UNSPLICED_FOLD = 0.05, 1.5
LEAST_KEPT, LEAST_MIXING, LEAST_R2 = 0.5, 0.25, 0.5
MOST_TOP_TEN, MOST_CELL_CYCLE, LEAST_AGREEMENT = 0.5, 0.25, 0.2
MOST_OPPOSED, FEWEST_CELLS, MOST_UNSHARED = 0.1, 30, 0.5


def cautions(adata: AnnData) -> list[Finding]:
    normalised = any(record["normalised"] for record in Key.INPUTS.of(adata).values())
    return [
        *of_time(adata),
        *of_cohort(adata),
        *of_replicates(adata),
        *of_samples(adata, normalised),
        *of_clusters(adata),
        *of_reversals(adata),
    ]


def of_time(adata: AnnData) -> Iterator[Finding]:
    rows = Table.LINEAGE.of(adata)
    if "time_agrees" in rows:
        rows = rows[rows["supported"] & ~rows["time_agrees"].fillna(True)]
        names = rows.assign(cluster=rows["source"] + " → " + rows["target"])
        if len(rows):
            yield Finding(
                f"Flow runs against time: {groups(names)}.",
                "The target's cells were collected earlier than the source's. Unless cells are "
                "known to return, distrust these directions, and check the time column.",
            )


def of_replicates(adata: AnnData) -> Iterator[Finding]:
    obs = adata.obs
    unit = "donor" if "donor" in obs else "sample"
    keys = [conditions(obs), *([obs["time"]] if "time" in obs else [])]
    counts = obs[unit].groupby(keys, observed=True).nunique().groupby(level=0, observed=True).max()
    if len(lone := counts.index[counts < 2]):
        where = f" of {listed(lone)}" if len(lone) < len(counts) else ""
        each = " at each time" if "time" in obs else " in each condition" * (len(lone) > 1)
        yield Finding(
            f"There are no replicates{where}.",
            f"With one {unit}{each}, nothing shows that another would give the same result. The "
            "evidence for flow says only that the genes agree with each other.",
        )
    notes = Table.CONDITION_COMPARISON.of(adata)["note"]
    if notes.str.contains("no such cells|same states").mean() > MOST_UNSHARED:
        yield Finding(
            "The conditions share few cell states, so most comparisons could not be made.",
            "If they are the days of a time course, give them as time and not as condition.",
        )


def of_cohort(adata: AnnData) -> Iterator[Finding]:
    if Key.EMBEDDING_SOURCE.of(adata) in ("velocity", "refined"):
        yield Finding(
            "The embedding was made with the velocities, so it cannot be evidence for them.",
            "Its layout is bound to agree with the arrows.",
        )
    if (r2 := np.nanmedian(Key.SPLINE.of(adata)["r2"])) < LEAST_R2:
        yield Finding(
            f"The spline fits poorly (median held-out R² {r2:.2f}).",
            "Position on the map says little about expression, so the arrows are unreliable.",
        )
    if (opposed := SPACES["genes"].measure("opposed").of(adata).mean()) > MOST_OPPOSED:
        yield Finding(
            f"{opposed:.0%} of cells point away from all their neighbours.",
            "Their top score goes to the least opposed neighbour, which is no destination.",
        )


def of_samples(adata: AnnData, normalised: bool) -> Iterator[Finding]:
    qc = Table.SAMPLE_QC.of(adata).merge(
        Table.SAMPLE_AGREEMENT.of(adata)[["sample", "odd_one_out"]]
    )
    counts, unspliced = qc["median_counts"], qc["unspliced_share"]
    checks = [
        (
            (counts < max(FEWEST_COUNTS, LEAST_OF_TYPICAL * counts.median())) & (not normalised),
            "Shallow samples",
            f"The median cell has under {FEWEST_COUNTS:,} counts, or under half of the typical "
            "sample's, which makes velocities noisy.",
        ),
        (
            unspliced < LEAST_UNSPLICED,
            "Few unspliced counts",
            f"Under {LEAST_UNSPLICED:.0%} of the counts are unspliced, and velocity rests on them.",
        ),
        (
            np.abs(np.log(unspliced / unspliced.median())) > np.log(UNSPLICED_FOLD),
            "An unusual share of unspliced counts",
            "A difference in protocol or counting can pass for a difference in flow.",
        ),
        (
            qc["cells_kept"] < LEAST_KEPT * qc["cells_imported"],
            "Most cells were dropped",
            "The funnel of cells gives the reasons.",
        ),
        (
            (qc["mixing"] < LEAST_MIXING) & ("time" not in adata.obs),  # days do lie apart
            "Samples that lie apart from the others",
            "Few of their neighbours are from other samples, through biology or a batch effect.",
        ),
        (
            qc["odd_one_out"],
            "Outlying replicates",
            "Their flow departs from that of the other samples of their condition.",
        ),
    ]
    for failed, claim, detail in checks:
        if failed.any():
            yield Finding(f"{claim}: {listed(qc['sample'][failed])}.", detail)


def of_clusters(adata: AnnData) -> Iterator[Finding]:
    rows = Table.CLUSTER_EVIDENCE.of(adata).merge(Table.DRIVER_SUMMARY.of(adata))
    rows = rows.merge(Table.SPACE_AGREEMENT.of(adata))
    rows = rows[rows["supported"]]  # the rest are distrusted already
    checks = [
        (
            rows["top_ten_share"] > MOST_TOP_TEN,
            "A few genes carry the flow",
            "Ten genes give over half of it: check their phase portraits.",
        ),
        (
            rows["cell_cycle_share"] > MOST_CELL_CYCLE,
            "Cell-cycle genes carry much of the flow",
            "It may show division and not differentiation.",
        ),
        (
            rows["agreement"] < LEAST_AGREEMENT,
            "The arrows and the transition scores disagree",
            "The scores in gene space come from the estimator's own velocities, which favour other "
            "neighbours there.",
        ),
        (
            rows["cells"] < FEWEST_CELLS,
            f"The flow rests on fewer than {FEWEST_CELLS} cells",
            "Smoothing mixes in the cells around them.",
        ),
    ]
    for failed, claim, detail in checks:
        if failed.any():
            yield Finding(f"{claim} in {groups(rows[failed])}.", detail)


def of_reversals(adata: AnnData) -> Iterator[Finding]:
    rows = Table.CONDITION_COMPARISON.of(adata)
    rows = rows[(rows["q_value"] < SIGNIFICANT) & (rows["angle"] >= REVERSAL)]
    weaker = rows["condition_a"].where(rows["speed_a"] < rows["speed_b"], rows["condition_b"])
    rows = rows.assign(condition=weaker)[["cluster", "condition"]].drop_duplicates()
    rows = rows.merge(Table.CLUSTER_EVIDENCE.of(adata).query("supported"))
    if len(rows):
        yield Finding(
            f"Flow that runs against another condition's may be a stall: {groups(rows)}.",
            "The ratios of cells at rest are estimated from the whole cohort, so such cells can "
            "seem to move backwards.",
        )
