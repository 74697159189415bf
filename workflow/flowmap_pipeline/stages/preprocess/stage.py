"""The preprocessing step, from top to bottom."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from flowmap_core.maths import pca
from flowmap_core.result import PREFIX, QUALITY, UNLABELLED, Key, Table
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.columns import make_way
from flowmap_pipeline.inputs.times import parse_times
from flowmap_pipeline.settings.model import Cells, Genes, Graph, Input
from flowmap_pipeline.stages.preprocess import annotations, cell_cycle, quality
from flowmap_pipeline.stages.preprocess.cells import judge_samples
from flowmap_pipeline.stages.preprocess.copies import require_distinct
from flowmap_pipeline.stages.preprocess.counts import CohortCounts, logged, size_factors
from flowmap_pipeline.stages.preprocess.graph import (
    harmonise,
    leiden,
    mixing,
    require_cells,
    write_graphs,
)
from flowmap_pipeline.stages.preprocess.labels import why_labels_differ
from flowmap_pipeline.stages.preprocess.samples import (
    read_samples,
    require_size,
    share_genes,
)
from flowmap_pipeline.stages.preprocess.selection import judge_genes, variable_count
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.writing import Step

logger = logging.getLogger(__name__)


def preprocess(
    data: Steps,
    step: Step,
    *,
    rows: Sequence[dict[str, str]],
    seed: int,
    input: Input,
    cells: Cells,
    genes: Genes,
    graph: Graph,
    threads: int,
) -> None:
    """Filter cells and genes, normalise, reduce, link neighbours and label the cells."""
    samples = read_samples(data, rows)
    require_size(samples)
    var = share_genes(samples)
    obs = annotations.combine_obs(samples)
    if "time" in obs:  # refused now, and not after the heavy stages
        parse_times(time for time in obs["time"].dropna().unique() if time != "")
    annotations.check_labels(samples, cells.keep_labels)
    embedding = annotations.user_coordinates(samples, "embedding")
    representation = annotations.user_coordinates(samples, "representation")

    judged, limits = judge_samples(samples, cells, seed, threads)
    judged = judged.set_axis(obs.index)
    require_distinct(samples, judged, obs["barcode"])
    kept = (judged["reason"] == "").to_numpy()
    require_cells(annotations.of_cells(obs, kept))
    annotations.require_few_labels(obs["clusters"][kept])
    count = step[Key.VARIABLE_GENES] = variable_count(genes.n_variable, int(kept.sum()))
    size_factors(samples, judged, kept)

    counts = CohortCounts(samples, judged, threads)
    survey = counts.survey(kept, seed)
    shared = counts.shared_counts(kept, genes.min_shared_counts)
    var["reason"] = judge_genes(var, shared, survey, genes, count, list(limits))
    chosen = np.flatnonzero(var["reason"] == "")
    logger.info("Kept %d of %d genes", len(chosen), len(var))

    n_pcs = min(graph.n_pcs, len(chosen) - 1, survey.shape[0] - 1)
    mean, axes = pca.principal_axes(logged(survey[:, chosen]), n_pcs, threads)
    if survey.shape[0] < kept.sum():
        source = f"{survey.shape[0]:,} random cells"
        step.shortcut("axes", f"Variable genes and principal axes were taken from {source}.")
    phases = cell_cycle.phase_weights(var, survey)
    del survey
    written, points = counts.write(step, kept, chosen, axes, mean)
    judged.loc[kept & ~written, "reason"] = "no counts in the chosen genes"
    if Key.VELOCITY in data:
        counts.write_velocity(step, written, chosen)
    step[Key.PCA], step[Key.PCA_AXES] = points, axes.astype(np.float32)

    barcodes = obs["barcode"]
    measures = judged.loc[written, QUALITY].astype(np.float32)
    obs = pd.concat([annotations.of_cells(obs, written), measures.add_prefix(PREFIX)], axis=1)
    obs = obs.assign(**cell_cycle.phase_columns(counts, written, phases))
    # scVelo takes each cell's totals from here, since the layers are normalised.
    obs["initial_size"] = obs["initial_size_spliced"] = measures["spliced_counts"]
    obs["initial_size_unspliced"] = measures["unspliced_counts"]
    require_cells(obs)
    key = Key.PCA
    if representation is not None:
        key, points = Key.INTEGRATED, representation[written]
    elif "batch" in obs and obs["batch"].nunique() > 1:
        key, points = Key.HARMONY, harmonise(points, obs["batch"], seed)
    if key != Key.PCA:
        step[key] = points
    if embedding is not None:
        step[Key.USER_EMBEDDING] = embedding[written]
    joint = write_graphs(step, obs, points, key, graph, threads)

    labelled = (obs["clusters"] != UNLABELLED).any()
    if labelled and (why := why_labels_differ(samples, obs, points, named=bool(input.labels))):
        remedy = "Label all the cells together, and give that table as each sample's metadata."
        if input.labels or cells.keep_labels:
            raise InputError(f"{why} {remedy} Or leave input.labels and cells.keep_labels out.")
        logger.warning("%s The cells are clustered anew. %s", why, remedy)
        theirs = obs["clusters"].cat.remove_unused_categories()
        obs, labelled = make_way(obs.assign(clusters=theirs), ["clusters"]), False
    if not labelled:
        obs["clusters"] = leiden(
            step, points, joint.shape[1], graph.leiden_resolution, seed, threads
        )
    obs["clusters"] = obs["clusters"].cat.remove_unused_categories()
    if labelled and (palette := annotations.user_palette(samples, obs["clusters"].cat.categories)):
        step[Key.COLOURS] = np.array(palette, dtype=object)

    step[Key.CELLS], step[Key.GENES] = obs, var.iloc[chosen].drop(columns="reason")
    step[Key.LABEL_SOURCE] = "user" if labelled else "leiden"
    step[Key.INPUTS] = {sample.name: sample.record for sample in samples}
    step[Table.SAMPLE_QC] = quality.sample_table(
        samples, judged, limits, mixing(joint, obs["sample"])
    )
    step[Table.CELL_FUNNEL] = quality.cell_funnel(samples, judged)
    step[Table.DROPPED_CELLS] = quality.dropped_cells(judged, barcodes)
    step[Table.DROPPED_GENES] = quality.dropped_genes(samples, var)
