"""Cell quality control, with thresholds set from each sample's own cells."""

import logging
from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
import pandas as pd
from anndata import AnnData

from flowmap_core.maths.arrays import in_threads, ratio
from flowmap_core.result import UNLABELLED, Key
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.settings.model import Cells
from flowmap_pipeline.stages.preprocess.samples import LAYERS, SampleCounts
from flowmap_pipeline.words import listed

COUNT_FLOOR, GENE_FLOOR, MITO_FLOOR = 50, 10, 0.2
SHARE_OF_MEDIAN = 0.1
FEWEST_PER_SAMPLE, FEWEST_FOR_SCRUBLET = 20, 100
NOTABLE_LOSS = 0.2

logger = logging.getLogger(__name__)


def measure_cells(sample: SampleCounts, threads: int) -> pd.DataFrame:
    """Each cell's counts, genes and mitochondrial share, and its totals over shared genes."""
    shared = np.isin(np.arange(len(sample.var)), sample.columns)
    gene_sets = np.array([shared, np.ones_like(shared), sample.mito], np.float32)
    weights = np.zeros(len(shared))
    weights[sample.columns] = np.random.default_rng(0).integers(2**30, size=len(sample.columns))

    def measure(rows: slice) -> pd.DataFrame:
        spliced, unspliced = (sample.read(layer, rows) for layer in LAYERS)
        s, u = (np.transpose([x @ genes for genes in gene_sets]) for x in (spliced, unspliced))
        total = s + u
        return pd.DataFrame(
            {
                "counts": total[:, 1],
                "genes": np.diff(spliced.indptr),
                "mito_share": ratio(total[:, 2], total[:, 1]),
                "spliced_counts": s[:, 0],
                "unspliced_counts": u[:, 0],
                "fingerprint": spliced @ weights,  # the same only in a copy of the cell
            }
        )

    return pd.concat(in_threads(measure, sample.blocks(), threads), ignore_index=True)


def thresholds(cells: pd.DataFrame, settings: Cells, *, normalised: bool) -> dict[str, float]:
    """The configured limits, with each null replaced by one that suits these cells."""
    mito = cells["mito_share"]
    spread = 1.4826 * (mito - mito.median()).abs().median()
    automatic = {
        "min_counts": max(
            SHARE_OF_MEDIAN * cells["counts"].median(), COUNT_FLOOR * (not normalised)
        ),
        "min_genes": max(SHARE_OF_MEDIAN * cells["genes"].median(), GENE_FLOOR),
        "max_mito_share": max(mito.median() + 3 * spread, MITO_FLOOR),
    }
    return {
        k: float(v)
        for k, v in (
            automatic | settings.model_dump(include=set(automatic), exclude_none=True)
        ).items()
    }


def judge_cells(
    sample: SampleCounts, cells: pd.DataFrame, peers: pd.DataFrame, settings: Cells, seed: int
) -> tuple[np.ndarray, dict[str, float]]:
    """The first reason to drop each cell ("" to keep it), and the limits that were applied.

    A sample too small to set its own limits takes those of `peers`, the cells of its input.
    """
    small = len(cells) < FEWEST_PER_SAMPLE
    limits = thresholds(peers if small else cells, settings, normalised=sample.record["normalised"])
    faults = {
        "too few counts": cells["counts"] < limits["min_counts"],
        "too few genes": cells["genes"] < limits["min_genes"],
        "high mitochondrial share": cells["mito_share"] > limits["max_mito_share"],
        "no spliced or no unspliced counts": cells["spliced_counts"] * cells["unspliced_counts"]
        == 0,
        "marked as a doublet": np.asarray(sample.obs.get("doublet", False), dtype=bool),
    }
    reasons = np.select(list(faults.values()), list(faults), "").astype(object)
    is_part = sample.record["unlisted"] or sample.record["unmatched"]  # such as one lineage
    if sample.is_whole and not (is_part and len(cells) < 2 * FEWEST_PER_SAMPLE):
        require_enough(sample, cells, reasons, limits)
    elif not (reasons == "").any() and not faults["marked as a doublet"].all():
        # A merged file has no row to remove, so its other samples go on.
        logger.warning("No cell of sample %s passes quality control.", sample.name)
    if settings.detect_doublets and (
        sample.is_whole or (reasons == "").sum() >= FEWEST_FOR_SCRUBLET
    ):
        passed = np.flatnonzero(reasons == "")
        reasons[passed[detect_doublets(sample, passed, seed)]] = "detected as a doublet"
    if (lost := reasons != "").mean() > NOTABLE_LOSS:
        cause = pd.Series(reasons[lost]).mode()[0]
        text = "%s of the %s cells of sample %s are dropped. The commonest reason is: %s."
        logger.warning(text, f"{lost.sum():,}", f"{len(lost):,}", sample.name, cause)
    if settings.keep_labels:
        other = ~np.isin(labels(sample), settings.keep_labels)
        reasons[other & (reasons == "")] = "label not in cells.keep_labels"
    logger.info(
        "%s: kept %d of %d cells; %s", sample.name, (reasons == "").sum(), len(cells), limits
    )
    return reasons, limits


def judge_samples(
    samples: Sequence[SampleCounts], settings: Cells, seed: int, threads: int
) -> tuple[pd.DataFrame, dict[str, dict[str, float]]]:
    """Each cell's measures, sample and reason to be dropped, and each sample's limits."""
    parts, limits = [], {}
    for _, group in groupby(samples, lambda sample: sample.store):
        measured = {sample: measure_cells(sample, threads) for sample in group}
        peers = pd.concat(measured.values())
        for sample, cells in measured.items():
            reasons, limits[sample.name] = judge_cells(sample, cells, peers, settings, seed)
            parts.append(cells.assign(sample=sample.name, reason=reasons))
    blind = [sample.name for sample in samples if not sample.mito.any()]
    if blind and settings.max_mito_share != 1:
        logger.warning(
            "No mitochondrial gene (MT- or mt-) was found in %s, so cells are not filtered by "
            "their mitochondrial share. If the genes have only ids, give them their symbols.",
            listed(blind),
        )
    return pd.concat(parts), limits


def labels(sample: SampleCounts) -> np.ndarray:
    given = sample.obs.get("clusters", pd.Series(None, sample.obs.index))
    return given.astype(object).where(given.notna(), UNLABELLED).to_numpy()


def require_enough(
    sample: SampleCounts, cells: pd.DataFrame, reasons: np.ndarray, limits: Mapping[str, float]
) -> None:
    median = cells["counts"].median()
    if median < min(COUNT_FLOOR, limits["min_counts"]):
        raise InputError(
            f"Sample {sample.name} is too shallow: its median cell has {median:.3g} counts, and "
            f"velocity needs at least {limits['min_counts']:.3g}. Check that the path is a "
            "complete count matrix of real cells, or remove the sample from the sheet."
        )
    kept = (reasons == "").sum()
    if kept < FEWEST_PER_SAMPLE:
        dropped = pd.Series(reasons[reasons != ""]).value_counts()
        causes = "".join(f"; {count} dropped: {reason}" for reason, count in dropped.items())
        raise InputError(
            f"Sample {sample.name} has too few cells: {kept} of {len(cells)} pass quality control, "
            f"and {FEWEST_PER_SAMPLE} are needed{causes}. Relax the `cells` settings, or remove "
            "the sample from the sheet."
        )


def detect_doublets(sample: SampleCounts, cells: np.ndarray, seed: int) -> np.ndarray:
    """Scrublet's call for each of `cells`, made within this sample alone."""
    import scanpy as sc  # slow to import, and most runs never come here

    counts = AnnData(sample.read(Key.SPLICED)[cells])
    try:
        sc.pp.scrublet(counts, use_approx_neighbors=False, random_state=seed)
        return counts.obs["predicted_doublet"].to_numpy(bool)
    except (ValueError, KeyError) as error:
        raise InputError(
            f"Scrublet could not call doublets in sample {sample.name} ({error}). It needs a few "
            "hundred cells and genes. Supply a doublet column, or turn off cells.detect_doublets."
        ) from error
