"""The verdict in plain words: where there is flow, where it leads, and what differs."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from anndata import AnnData

from flowmap_core.result import Table, Verdict
from flowmap_pipeline.words import counted, listed

SIGNIFICANT = 0.05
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
        targets = stated.groupby("source")["target"].agg(list)
        sources = rows["cluster"][rows["supported"]]
        result.append(
            {
                "condition": condition,
                "leads": {name: listed(targets[name]) for name in upstream_first(stated)},
                "weak": "; ".join(weak["source"] + " → " + weak["target"]),
                "staying": listed((name for name in sources if name not in targets), 12),
                "unsupported": listed(rows["cluster"][~rows["supported"]], 12),
            }
        )
    return result


def upstream_first(stated: pd.DataFrame) -> list[str]:
    """The sources of transitions, each after those that lead to it, as far as cycles allow."""
    order = []
    while len(stated):
        order.append(stated["source"].iloc[stated["source"].isin(stated["target"]).argmin()])
        stated = stated[stated["source"] != order[-1]]
    return order


def differences(adata: AnnData) -> list[Finding]:
    """What differs between each pair of conditions."""
    evidence, findings = Table.CLUSTER_EVIDENCE.of(adata), []
    noise = evidence[~evidence["supported"]]
    unsupported = set(zip(noise["cluster"], noise["condition"], strict=True))
    pairs = Table.CONDITION_COMPARISON.of(adata).groupby(["condition_a", "condition_b"], sort=False)
    for (a, b), rows in pairs:
        tested, title = rows.dropna(subset="q_value"), f"{b} against {a}"
        found = tested[tested["q_value"] < SIGNIFICANT]
        if tested.empty:
            reasons = "; ".join(rows["note"].unique())
            findings.append(Finding(f"{title}: not tested.", f"Reason: {reasons}."))
            continue
        kinds: dict[str, list[str]] = {}
        for row in found.sort_values("effect", ascending=False).itertuples():
            kind = change(row, len({(row.cluster, a), (row.cluster, b)} & unsupported))
            kinds.setdefault(kind, []).append(row.cluster)
        changes = "; ".join(f"{kind} in {listed(names)}" for kind, names in kinds.items())
        sentences = [f"In {b} it is {changes}."] if changes else []
        if found.empty:
            claim = f"{title}: no difference was found in {counted(len(tested), 'cluster')}."
            sentences.append("With few replicates, a small difference can be missed.")
        else:
            share = f"{len(found)} of {counted(len(tested), 'cluster')}"
            claim = f"{title}: flow differs in {share} (q\xa0<\xa0{SIGNIFICANT})."
        if len(tested) < len(rows):
            sentences.append(f"Not tested: {listed(rows['cluster'].drop(tested.index))}.")
        findings.append(Finding(claim, " ".join(sentences)))
    return findings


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
