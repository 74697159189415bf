"""The preprocessing step, from top to bottom."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from flowmap_core.keys import UNLABELLED, diagnostic
from flowmap_core.maths import pca
from flowmap_core.preprocess import annotations, graph, quality
from flowmap_core.preprocess.cells import judge_cells, measure_cells
from flowmap_core.preprocess.counts import CohortCounts, size_factors
from flowmap_core.preprocess.genes import judge_genes, variable_count
from flowmap_core.preprocess.samples import SampleCounts, require_size, share_genes
from flowmap_core.store import StepWriter

logger = logging.getLogger(__name__)


def preprocess(
    samples: Sequence[SampleCounts], step: StepWriter, settings: Mapping[str, Any], threads: int
) -> None:
    """Filter cells and genes, normalise, reduce, link neighbours and label the cells."""
    seed = settings["seed"]
    require_size(samples)
    var = share_genes(samples)
    obs = annotations.combine_obs(samples)
    annotations.check_labels(samples, settings["cells"]["keep_labels"])
    embedding = annotations.user_coordinates(samples, "embedding")
    representation = annotations.user_coordinates(samples, "representation")

    parts, limits = [], {}
    for sample in samples:
        cells = measure_cells(sample, threads)
        reasons, limits[sample.name] = judge_cells(sample, cells, settings["cells"], seed)
        parts.append(cells.assign(sample=sample.name, reason=reasons))
    cells = pd.concat(parts).set_axis(obs.index)
    kept = (cells["reason"] == "").to_numpy()
    graph.require_cells(obs[kept])
    annotations.require_few_labels(obs["clusters"][kept])
    count = step.results["variable_genes"] = variable_count(
        settings["genes"]["n_variable"], int(kept.sum())
    )
    size_factors(samples, cells, kept)

    counts = CohortCounts(samples, cells, threads)
    survey = counts.survey(kept, seed)
    shared = counts.shared_counts(kept, settings["genes"]["min_shared_counts"])
    var["reason"] = judge_genes(
        var, shared, survey, settings["genes"] | {"n_variable": count}, list(limits)
    )
    genes = np.flatnonzero(var["reason"] == "")
    logger.info("Kept %d of %d genes", len(genes), len(var))

    n_pcs = min(settings["graph"]["n_pcs"], len(genes) - 1, survey.shape[0] - 1)
    mean, axes = pca.principal_axes(survey[:, genes].log1p(), n_pcs)
    if survey.shape[0] < kept.sum():
        source = f"{survey.shape[0]:,} random cells"
        step.shortcut("axes", f"Variable genes and principal axes were taken from {source}.")
    del survey
    written, points = counts.write(step, kept, genes, axes, mean)
    cells.loc[kept & ~written, "reason"] = "no counts in the chosen genes"
    if "layers/velocity" in samples[0].store:
        counts.write_velocity(step, written, genes)
    step["obsm/X_pca"], step["varm/PCs"] = points, axes.astype(np.float32)

    barcodes = obs["barcode"]
    measures = cells[written].drop(columns=["sample", "reason"]).astype(np.float32)
    obs = pd.concat([obs[written], measures.rename(columns=diagnostic)], axis=1)
    graph.require_cells(obs)
    key = "X_pca"
    if representation is not None:
        key, points = "X_integrated", representation[written]
    elif "batch" in obs and obs["batch"].nunique() > 1:
        key, points = "X_pca_harmony", graph.harmonise(points, obs["batch"], seed)
    if key != "X_pca":
        step[f"obsm/{key}"] = points
    if embedding is not None:
        step["user/embedding"] = embedding[written]
    joint = graph.write_graphs(step, obs, points, key, settings["graph"])

    labelled = (obs["clusters"] != UNLABELLED).any()
    if not labelled:
        resolution = settings["graph"]["leiden_resolution"]
        obs["clusters"] = graph.leiden(points, joint.shape[1], resolution, seed)
        if len(obs) > graph.CLUSTERED_CELLS:
            source = f"{graph.CLUSTERED_CELLS:,} random cells"
            step.shortcut("leiden", f"Clusters were found in {source} and extended to the rest.")
    obs["clusters"] = obs["clusters"].cat.remove_unused_categories()
    if palette := annotations.user_palette(samples, obs["clusters"].cat.categories):
        step.uns["clusters_colors"] = np.array(palette, dtype=object)

    step.obs, step.var = obs, var.iloc[genes].drop(columns="reason")
    step.results["labels"] = "user" if labelled else "leiden"
    step.results["inputs"] = {sample.name: sample.record for sample in samples}
    mixing = graph.mixing(joint, obs["sample"])
    step.tables["sample_qc"] = quality.sample_table(samples, cells, limits, mixing)
    step.tables["cell_funnel"] = quality.cell_funnel(samples, cells)
    step.tables["dropped_cells"] = quality.dropped_cells(cells, barcodes)
    step.tables["dropped_genes"] = quality.dropped_genes(samples, var)
