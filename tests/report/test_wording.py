"""What the report says, given the results."""

import html
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from running import snakemake

from flowmap_core.result import Table, upstream_first
from flowmap_pipeline.report import map_data, verdict
from flowmap_pipeline.report.cautions import cautions
from flowmap_pipeline.report.details import details
from flowmap_pipeline.report.sections import grid


def paragraph(path):
    return html.unescape(re.search('<p id="paragraph">(.*?)</p>', path.read_text("utf-8"))[1])


def test_the_toys_verdict_is_its_simulated_truth(toy):
    control = verdict.routes(toy)[0]
    leads = {source: set(re.split(", | and ", to)) for source, to in control["leads"].items()}
    assert leads["Progenitor"] == {"Precursor"}
    assert leads["Precursor"] == {"Early A", "Early B"}
    assert "Late A" in leads["Early A"]
    assert control["staying"] == "Late A and Late B"
    finding, genes = verdict.differences(toy)
    assert "it is stalled in" in finding.detail and "velocity differs for" in genes.claim
    assert "differs in 2 of 6 clusters" in finding.claim
    assert set(re.findall(r"(?:Early|Late) [AB]", finding.detail)) == {"Early B", "Late B"}


def test_where_the_flow_leads_is_read_from_the_lineage_alone(toy):
    tables = toy.uns["flowmap"]["tables"]
    evidence, lineage = tables["cluster_evidence"], tables["lineage"]
    evidence["supported"] = evidence["cluster"] != "Precursor"
    doubted = lineage["supported"] & (lineage["source"] == "Precursor")
    lineage.loc[doubted, ["supported", "evidence"]] = False, "weak"
    del tables["cluster_flows"]
    assert verdict.headline(toy)[1].claim == "Flow is supported in 5 of 6 clusters."
    for route in verdict.routes(toy):
        assert "Precursor" not in route["leads"] and "Precursor → Early A" in route["weak"]
        assert route["unsupported"] == "Precursor"


def test_transitions_are_listed_from_the_root_down_and_a_cycle_is_listed_whole():
    assert list(upstream_first(zip("cbaxy", "dcbyx", strict=True))) == list("abcxy")


@pytest.mark.parametrize(
    ("speed", "angle", "expected"),
    [
        (0.1, 170, "much weaker"),
        (4, 0, "much stronger"),
        (0.5, 170, "weaker and reversed"),
        (1, 60, "turned"),
        (1.1, 5, "slightly changed"),
    ],
)
def test_a_change_is_named(speed, angle, expected):
    assert verdict.change(SimpleNamespace(speed_a=1, speed_b=speed, angle=angle)) == expected


def test_flow_that_is_not_supported_is_not_called_reversed():
    assert verdict.change(SimpleNamespace(speed_a=1, speed_b=0.5, angle=170), 1) == "weaker"


def test_an_untested_comparison_is_not_called_equal(toy):
    tables = toy.uns["flowmap"]["tables"]
    tables["condition_comparison"][["q_value", "note"]] = np.nan, "too few replicates"
    expected = verdict.Finding(
        "treated against control: not tested.", "Reason: too few replicates."
    )
    assert verdict.differences(toy)[0] == expected


def test_a_shift_in_composition_is_a_finding_of_its_own(toy):
    rows = toy.uns["flowmap"]["tables"]["composition_comparison"]
    rows.loc["0", ["share_a", "share_b", "share_q_value"]] = 0.3, 0.1, 0.001
    rows.loc[["1", "2"], ["shift", "shift_q_value"]] = [[2, 0.001], [0.2, 0.001]]
    assert verdict.differences(toy)[-1].detail.startswith(
        "In treated, a smaller share is in Progenitor; cells sit further along the flow in "
        "Precursor. That is a change in composition"
    )


def test_flow_against_time_leads_the_cautions(toy):
    toy.uns["flowmap"]["embedding"] = "velocity"
    rows = toy.uns["flowmap"]["tables"]["lineage"]
    rows["time_agrees"] = pd.array([None] * len(rows), "boolean")
    rows.loc[~rows["supported"], "time_agrees"] = False
    assert "time" not in cautions(toy)[0].claim
    rows.loc["0", "time_agrees"] = False
    first = "{source} → {target} ({condition})".format(**rows.loc["0"])
    assert cautions(toy)[0].claim == f"Flow runs against time: {first}."
    assert details(toy)["lineage"].text["Agrees with time"][:2].tolist() == ["no", "\N{EN DASH}"]


def test_having_no_replicates_is_a_caution(toy):
    def claims():
        return [finding.claim for finding in cautions(toy) if "no replicates" in finding.claim]

    assert claims() == []
    toy.obs["donor"] = toy.obs["sample"].astype(str).where(toy.obs["condition"] == "control", "x")
    assert claims() == ["There are no replicates of treated."]
    toy.obs["time"] = toy.obs["sample"]
    assert claims() == ["There are no replicates."]


def test_a_result_from_before_the_gene_comparison_still_gets_its_report(report_of, toy):
    tables = toy.uns["flowmap"]["tables"]
    for name in ("gene_comparison", "composition_comparison", "replicate_flows", "cluster_shares"):
        del tables[name]
    del tables["condition_comparison"]["stalled"], tables["condition_comparison"]["overlap"]
    assert "the axes of the embedding" in paragraph(report_of(toy))


def test_each_fault_brings_its_own_caution(toy):
    results = toy.uns["flowmap"]
    faults = [
        ("sample_qc", "median_counts", 10, "Shallow samples: control1"),
        ("sample_qc", "unspliced_share", 0.9, "An unusual share of unspliced counts: control1"),
        ("sample_qc", "cells_kept", 3, "Most cells were dropped: control1"),
        ("sample_qc", "mixing", 0.0, "Samples that lie apart from the others: control1"),
        ("sample_agreement", "odd_one_out", True, "Outlying replicates: control1"),
        ("driver_summary", "top_ten_share", 0.9, "A few genes carry the flow in Progenitor (c"),
        ("driver_summary", "cell_cycle_share", 0.9, "Cell-cycle genes carry much of the flow in P"),
        ("space_agreement", "agreement", 0.0, "transition scores disagree in Progenitor (c"),
    ]

    def claims():
        return " ".join(finding.claim for finding in cautions(toy))

    for table, column, value, expected in faults:
        assert expected not in claims()
        results["tables"][table].loc["0", column] = value
        assert expected in claims()

    assert not re.search("spline|evidence|stall: Progenitor", claims())
    results["spline"]["r2"][:] = 0.2
    results["tables"]["condition_comparison"].loc["0", ["q_value", "angle"]] = 0.001, 175
    assert "The spline fits poorly (median held-out R² 0.20)" in claims()
    assert "may be a stall: Progenitor" in claims()
    for results["embedding"] in ("velocity", "refined"):
        assert "cannot be evidence for them" in cautions(toy)[0].claim


def test_the_funnels_end_at_what_was_analysed(toy):
    funnel = pd.DataFrame({"outcome": ["too few counts", "kept"] * 2, "cells": [5, 900, 7, 900]})
    toy.uns["flowmap"]["tables"]["cell_funnel"] = funnel
    tables = details(toy)
    assert tables["cell_funnel"].text["Left"].tolist() == ["1,812", "1,800", "1,800"]
    assert tables["gene_funnel"].text["Left"].iloc[-1] == str(toy.var["velocity_genes"].sum())


def test_a_section_shows_every_clusters_top_ranks_and_keeps_labels_whole(tmp_path):
    labels = np.repeat(["1.10", "0.12345"], 200)
    rows = pd.DataFrame({"cluster": labels, "along": 10.844, "rank": np.tile(range(1, 201), 2)})
    shown = grid(Table.GENE_GRADIENTS, rows).text
    assert shown["Cluster"].tolist() == ["1.10"] * 50 + ["0.12345"] * 50
    assert set(shown["Change along the flow"]) == {"+10.844"}


def test_a_sample_of_a_large_cohort_fits_the_page_and_keeps_a_rare_cluster():
    clusters = pd.Categorical(["common"] * 99_980 + ["rare"] * 20)
    shown = map_data.shown_cells(pd.DataFrame({"clusters": clusters, "flowmap_neighbours": 80}))
    assert len(set(shown)) == 3750
    assert (clusters[shown] == "rare").sum() == 20


def test_the_methods_give_the_runs_own_numbers(toy_cohort, toy):
    text = paragraph(toy_cohort / "report.html")
    scvelo = toy.uns["flowmap"]["versions"]["estimate_velocity"]["scvelo"]
    for phrase in [
        f"This left {toy.n_obs:,} cells.",
        f"stochastic model of scVelo {scvelo}",
        f"{toy.var['velocity_genes'].sum()} velocity genes",
        "(tau = 0.1)",
        "moderated t-tests",
    ]:
        assert phrase in text
    assert not re.search(r"Leiden|Scrublet| [.,]|probabilit", text)
    numbers = [int(number) for number in re.findall(r"\[(\d+)\]", text)]
    assert numbers == list(range(1, len(numbers) + 1))


def test_the_methods_follow_another_route(report_of, toy):
    results = toy.uns["flowmap"]
    results |= {"embedding": "user", "labels": "leiden", "tau": 0.25}
    results["parameters"]["cells"]["detect_doublets"] = True
    toy.uns["velocity_params"]["mode"] = "imported"
    results["arrows"] = "as given"
    text = paragraph(report_of(toy))
    for phrase in ["Scrublet", "Leiden", "supplied 2-dimensional", "tau = 0.25", "as a test"]:
        assert phrase in text
    assert not re.search(r"UMAP|scVelo|refit| [.,]", text)


def test_the_methods_describe_the_geometry_that_was_run_and_number_their_references(report_of, toy):
    assert not re.search("CellRank|Pseudotime", paragraph(report_of(toy)))
    results = toy.uns["flowmap"]
    texts = dict.fromkeys(["title", "summary", "how_to_read"], "")
    results["sections"] = dict.fromkeys(["pseudotime", "fates"], texts)
    results["tables"] |= dict.fromkeys(results["sections"], pd.DataFrame({"cluster": ["a"]}))
    page = report_of(toy)
    text = paragraph(page)
    assert "Pseudotime was" in text and "Fixed points" not in text
    number = re.search(r"CellRank (\[\d+\])", text)[1]
    assert f"{number} Lange M" in page.read_text("utf-8")


def test_snakemakes_own_report_has_the_page_and_captioned_figures(toy_run, tmp_path):
    snakemake(toy_run, "--report", tmp_path / "workflow.html")
    text = (tmp_path / "workflow.html").read_text("utf-8")
    for phrase in ["Start here", "Streamlines of the flow", '"Figures"', '"Report"']:
        assert phrase in text
