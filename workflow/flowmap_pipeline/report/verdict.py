"""The verdict in plain words: where there is flow, where it leads, and what differs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from anndata import AnnData

from flowmap_core.result import SIGNIFICANT, Table, Verdict, upstream_first
from flowmap_pipeline.words import counted, listed

Q, PAIR = f"(q\xa0<\xa0{SIGNIFICANT})", ["condition_a", "condition_b"]
NAMED_GENES = 5
LEAST_SHIFT = 0.5  # standard deviations; a change in expression alone can give less
STRENGTH_FOLD, TURN, REVERSAL = 1.5, 30, 120
WEAK = 1 / 3  # of the other condition's flow; the direction of less than this means little


@dataclass(frozen=True)
class Finding:
    """A short statement, and what the reader needs to act on it."""

    claim: str
    detail: str = ""


def headline(adata: AnnData) -> tuple[Verdict, Finding]:
    evidence = Table.CLUSTER_EVIDENCE.of(adata)
    verdict = Verdict.of(evidence["cluster"], evidence["supported"])
    detail = (
        "Flow is supported where the unspliced counts of many genes run ahead of their spliced "
        "counts in the same direction. That is evidence from kinetics, and not lineage tracing."
        if verdict.supported
        else "In no cluster do the genes agree on a flow that the arrows follow. Do not interpret "
        "the arrows or the scores. The cells may be at rest, or too few or too shallow to show "
        "their change."
    )
    return verdict, Finding(verdict.claim, detail)


def routes(adata: AnnData) -> list[dict[str, Any]]:
    """For each condition: the stated transitions, the near misses, and the other clusters."""
    result, lineage = [], Table.LINEAGE.of(adata)
    for condition, rows in Table.CLUSTER_EVIDENCE.of(adata).groupby("condition", sort=False):
        borders = lineage[lineage["condition"] == condition]
        stated, weak = borders[borders["supported"]], borders[borders["evidence"] == "weak"]
        targets = upstream_first(zip(stated["source"], stated["target"], strict=True))
        sources = rows["cluster"][rows["supported"]]
        result.append(
            {
                "condition": condition,
                "leads": {name: listed(names) for name, names in targets.items()},
                "weak": "; ".join(weak["source"] + " → " + weak["target"]),
                "staying": listed((name for name in sources if name not in targets), 12),
                "unsupported": listed(rows["cluster"][~rows["supported"]], 12),
            }
        )
    return result


def differences(adata: AnnData) -> list[Finding]:
    """What differs between each pair of conditions: flow, genes, and where the cells are."""
    evidence, findings = Table.CLUSTER_EVIDENCE.of(adata), []
    noise = evidence[~evidence["supported"]]
    unsupported = set(zip(noise["cluster"], noise["condition"], strict=True))
    others = {Table.GENE_COMPARISON: of_genes, Table.COMPOSITION_COMPARISON: of_composition}
    for (a, b), rows in Table.CONDITION_COMPARISON.of(adata).groupby(PAIR, sort=False):
        findings.append(of_flow(rows, a, b, unsupported))
        for table, describe in others.items():
            if (found := table.get(adata)) is not None:  # as in any result from release 0.4.0 on
                findings += describe(found[(found[PAIR] == [a, b]).all(axis=1)], a, b)
    return findings


def of_flow(rows: pd.DataFrame, a: str, b: str, unsupported: set[tuple[str, str]]) -> Finding:
    tested, title = rows.dropna(subset="q_value"), f"{b} against {a}"
    found = tested[tested["q_value"] < SIGNIFICANT]
    if tested.empty:
        return Finding(f"{title}: not tested.", f"Reason: {'; '.join(rows['note'].unique())}.")
    kinds: dict[str, list[str]] = {}
    for row in found.sort_values("effect", ascending=False).itertuples():
        kind = change(row, len({(row.cluster, a), (row.cluster, b)} & unsupported))
        if stalled := getattr(row, "stalled", ""):
            kind = "stalled" if stalled == b else f"moving, where {a} is at rest,"
        kinds.setdefault(kind, []).append(row.cluster)
    changes = "; ".join(f"{kind} in {listed(names)}" for kind, names in kinds.items())
    sentences = [f"In {b} it is {changes}."] if changes else []
    if found.empty:
        claim = f"{title}: no difference in flow was found in {counted(len(tested), 'cluster')}."
        sentences.append("With few replicates, a small difference can be missed.")
    else:
        claim = f"{title}: flow differs in {len(found)} of {counted(len(tested), 'cluster')} {Q}."
    for note, names in rows["cluster"].drop(tested.index).groupby(rows["note"], sort=False):
        sentences.append(f"Not tested in {listed(names)}: {note}.")
    return Finding(claim, " ".join(sentences))


def of_genes(rows: pd.DataFrame, a: str, b: str) -> Iterator[Finding]:
    found = rows[rows["q_value"] < SIGNIFICANT]
    if len(found):
        genes, counts = found["gene"].unique(), found["cluster"].astype(str).value_counts()
        where = listed(f"{cluster} ({count:,})" for cluster, count in counts.items())
        yield Finding(
            f"{b} against {a}: velocity differs for {counted(len(genes), 'gene')} {Q}.",
            f"The evidence is strongest for {listed(genes[:NAMED_GENES])}. By cluster: {where}.",
        )


def of_composition(rows: pd.DataFrame, a: str, b: str) -> Iterator[Finding]:
    share = (rows["share_b"] - rows["share_a"]).where(rows["share_q_value"] < SIGNIFICANT)
    shift = rows["shift"].where(rows["shift_q_value"] < SIGNIFICANT)
    kinds = {
        "a larger share of the cells is in": share > 0,
        "a smaller share is in": share < 0,
        "cells sit further along the flow in": shift > LEAST_SHIFT,
        "cells sit further back in": shift < -LEAST_SHIFT,
    }
    parts = [
        f"{kind} {listed(rows['cluster'][held])}" for kind, held in kinds.items() if held.any()
    ]
    if parts:
        yield Finding(
            f"{b} against {a}: the cells are in different states {Q}.",
            f"In {b}, {'; '.join(parts)}. That is a change in composition, and says nothing of "
            "the flow at any one state.",
        )


def change(row: Any, unsupported: int = 0) -> str:
    """How a cluster's flow in the second condition departs from that in the first.

    `unsupported` counts the conditions in which it has no direction to speak of.
    """
    if unsupported == 2:
        return "different, though supported in neither,"
    if row.speed_b < WEAK * row.speed_a:
        return "much weaker"
    if row.speed_a < WEAK * row.speed_b:
        return "much stronger"
    if unsupported:
        return "weaker" if row.speed_b < row.speed_a else "stronger"
    kinds = {
        "weaker": row.speed_a > STRENGTH_FOLD * row.speed_b,
        "stronger": row.speed_b > STRENGTH_FOLD * row.speed_a,
        "turned": TURN <= row.angle < REVERSAL,
        "reversed": row.angle >= REVERSAL,
    }
    return listed(kind for kind, holds in kinds.items() if holds) or "slightly changed"
