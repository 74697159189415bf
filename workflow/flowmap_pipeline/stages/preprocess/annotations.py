"""What users brought with their cells: labels, colours, columns and coordinates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from flowmap_core.result import UNLABELLED, Key
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.gene_names import unique_index
from flowmap_pipeline.stages.preprocess.cells import labels
from flowmap_pipeline.stages.preprocess.samples import SampleCounts

NO_COLOUR = "#999999"
MOST_LABELS = 200


def combine_obs(samples: Sequence[SampleCounts]) -> pd.DataFrame:
    """One table of every imported cell, with the sheet's columns."""
    parts, first = [], samples[0].store
    own_names = samples[-1].store is first and first.obs["barcode"].is_unique
    for sample in samples:
        # These names stand for the design. A column of the user's that is not it gives way.
        taken = {"condition", "batch", "donor", *sample.row}
        part = sample.obs.rename(columns={name: f"{name}_input" for name in taken})
        parts.append(part.assign(**sample.row, clusters=labels(sample)))
        if len(samples) > 1 and not own_names:
            parts[-1].index = f"{sample.name}:" + unique_index(part["barcode"].to_numpy())
    obs = pd.concat(parts)
    for name in obs.columns.drop(["barcode", "clusters"]):
        if obs[name].dtype == object:  # also where the samples' types differ
            text = obs[name].astype(str).where(obs[name].notna())
            obs[name] = pd.Categorical(text, pd.Index(text.dropna().unique(), dtype=object))
    order = [label for sample in samples for label in label_order(sample)]
    obs["clusters"] = pd.Categorical(obs["clusters"], list(dict.fromkeys([*order, UNLABELLED])))
    return obs


def label_order(sample: SampleCounts) -> list[str]:
    return list(sample.obs["clusters"].cat.categories) if "clusters" in sample.obs else []


def check_labels(samples: Sequence[SampleCounts], wanted: Sequence[str]) -> None:
    known = dict.fromkeys(label for sample in samples for label in np.unique(labels(sample)))
    if missing := [label for label in wanted if label not in known]:
        raise InputError(
            f"cells.keep_labels names {', '.join(missing)}, but the labels in "
            f"{', '.join(sample.name for sample in samples)} are {', '.join(known)}. "
            "Correct the list, or name another column in input.labels."
        )


def require_few_labels(clusters: pd.Series) -> None:
    if (count := clusters.nunique()) > MOST_LABELS:
        raise InputError(
            f"The cells have {count:,} different labels, such as {clusters.iloc[0]}, and the limit "
            f"is {MOST_LABELS}. Name a coarser column in input.labels, or choose some with "
            "cells.keep_labels."
        )


def user_palette(samples: Sequence[SampleCounts], clusters: Sequence[str]) -> list[str]:
    """The user's colour for each cluster; empty if they gave none."""
    colours: dict[str, str] = {}
    for sample in reversed(samples):
        if given := sample.store.get(Key.IMPORTED_COLOURS):
            colours.update(zip(given["labels"], given["colours"], strict=True))
    palette = [str(colours.get(label, NO_COLOUR)) for label in clusters]
    return palette if colours.keys() & set(clusters) else []


def user_coordinates(samples: Sequence[SampleCounts], kind: str) -> np.ndarray | None:
    """The user's "embedding" or "representation", provided that all samples share its axes."""
    if Key.USER_COORDINATES / kind not in samples[0].store:
        return None
    parts = [sample.read(Key.USER_COORDINATES / kind) for sample in samples]
    if len({sample.record[f"{kind}_source"] for sample in samples}) > 1:
        # An integrated representation is often split into files afterwards. One that was made
        # sample by sample gives itself away by being centred in each; an embedding does not.
        centred = all(np.abs(part.mean(0)).max() < 1e-3 * part.std() for part in parts)
        if kind == "embedding" or centred or len({part.shape[1] for part in parts}) > 1:
            raise InputError(
                f"Samples {', '.join(sample.name for sample in samples)} each bring their own "
                f"{kind}, and coordinates that were computed separately cannot be combined. Export "
                f"a joint {kind} to one table and name it as every sample's `metadata`, or unset "
                f"input.{kind}."
            )
    return np.concatenate(parts).astype(np.float32)
