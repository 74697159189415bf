"""Whether a label means the same cells in every sample."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from flowmap_core.result import UNLABELLED
from flowmap_pipeline.inputs.tables import examples, key
from flowmap_pipeline.stages.preprocess.samples import SampleCounts

NUMBER = re.compile(r"(?i)(cluster|leiden|louvain|[cgx])?[\W_]*\d+([\W_]\d+)*")
FEWEST_CELLS = 10
# The share of cells whose cluster is another in some sample. One source is seldom made in parts.
MOST_MISPLACED, MOST_IN_ONE_SOURCE = 0.02, 0.2
BEYOND_NOISE = 8  # squared distance between two centres, over what sampling alone would give


def why_labels_differ(
    samples: Sequence[SampleCounts], obs: pd.DataFrame, points: np.ndarray, *, named: bool
) -> str:
    """A sentence on why the samples' labels cannot be pooled, or "" if they can.

    Numbers from separate files may come from one analysis that was split up, or from several.
    Only the cells can tell which. One source that the user has `named` is taken at its word.
    """
    labelled = [sample for sample in samples if sample.record["labels"]]
    vocabularies: dict[str, set[str]] = {}
    for sample in labelled:
        own = sample.obs["clusters"].dropna().unique()
        vocabularies.setdefault(key(sample.record["labels"]), set()).update(own)
    first, *others = vocabularies.values()
    numbers = [all(map(NUMBER.fullmatch, words)) for words in vocabularies.values()]
    if others and (
        any(numbers) or any(len(first & x) < min(len(first), len(x)) / 2 for x in others)
    ):
        columns = dict.fromkeys(sample.record["labels"] for sample in labelled)
        return f"The samples' labels come from different columns ({examples(columns)})."

    sources = {sample.record["labels_source"] for sample in labelled}
    separate = len(sources) > 1 or "" in sources
    if not any(numbers) or (named and not separate):
        return ""
    if misplaced(obs, points, doubting=separate) <= (
        MOST_MISPLACED if separate else MOST_IN_ONE_SOURCE
    ):
        return ""
    return (
        f"The numbers in '{labelled[0].record['labels']}' stand for different cells in different "
        "samples, as if each had been clustered apart."
    )


def misplaced(obs: pd.DataFrame, points: np.ndarray, *, doubting: bool) -> float:
    """The share of cells whose cluster lies at another in the sample with most of its label.

    If `doubting`, so does a cluster that is no different from any other.
    """
    groups = pd.DataFrame(points, obs.index).groupby(
        [obs["sample"], obs["clusters"]], observed=True
    )
    sizes = groups.size().drop(UNLABELLED, level="clusters", errors="ignore")
    sizes = sizes[sizes >= FEWEST_CELLS]
    centres, wrong, compared = groups.mean().loc[sizes.index], 0, 0
    spreads = groups.var().sum(axis=1)
    # A clustering numbers its clusters by size. Every part of a joint one seldom has that order.
    by_size = all(x.is_monotonic_decreasing for _, x in sizes.groupby("sample", observed=True))
    for label, own in sizes.groupby("clusters", observed=True):
        home = own.idxmax()
        own, landmarks = own.drop(home), centres.loc[home[0]]
        distances = cdist(centres.loc[own.index], landmarks, "sqeuclidean")
        apart = cdist(landmarks.loc[[label]], landmarks, "sqeuclidean")
        # Over three quarters of the way to another cluster. A shift of the whole sample adds
        # about as much to each squared distance, and cancels.
        excess = distances[:, [landmarks.index.get_loc(label)]] - distances
        noise = spreads[home[0]][landmarks.index] / sizes[home[0]][landmarks.index]
        distinct = apart > BEYOND_NOISE * (noise + noise[label]).to_numpy()
        elsewhere = ((excess > apart / 2) & distinct).any(axis=1) | (
            doubting and not distinct.any()
        )
        far = (distances[:, landmarks.index.get_loc(label)] > spreads[home]) & doubting
        if len(landmarks) == 1:  # with nothing to mistake it for, it has to be the same cloud
            elsewhere = far
        elsewhere |= far & by_size
        wrong += own[elsewhere].sum()
        compared += own.sum()
    return wrong / max(1, compared)
