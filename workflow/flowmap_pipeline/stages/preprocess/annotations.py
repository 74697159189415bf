"""What users brought with their cells: labels, colours, columns and coordinates."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from flowmap_core.result import UNLABELLED, Key
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.inputs.columns import as_categories, joint_order, make_way
from flowmap_pipeline.inputs.gene_names import unique_index
from flowmap_pipeline.inputs.sheet import DESIGN
from flowmap_pipeline.stages.preprocess.cells import labels
from flowmap_pipeline.stages.preprocess.samples import SampleCounts

NO_COLOUR = "#999999"
MOST_LABELS = 200


def combine_obs(samples: Sequence[SampleCounts]) -> pd.DataFrame:
    """One table of every imported cell, with the sheet's columns."""
    inputs = list(dict.fromkeys(sample.store for sample in samples))
    parts = [store.obs for store in inputs]
    obs = pd.concat(parts)
    for name in obs.columns.drop("barcode"):
        if obs[name].dtype == object:  # also where the samples' types differ
            text = obs[name].astype(str).where(obs[name].notna())
            orders = [
                list(p[name].cat.categories) for p in parts if p.dtypes.get(name) == "category"
            ]
            order = list(dict.fromkeys([*joint_order(orders), *text.dropna().unique()]))
            obs[name] = pd.Categorical(text, pd.Index(order, dtype=object))

    owners = np.repeat(np.arange(len(samples)), [len(sample.obs) for sample in samples])
    ours, design = {}, inputs[0][Key.DESIGN] if len(inputs) == 1 else pd.DataFrame()
    for name in samples[0].row:
        given = [sample.row[name] for sample in samples]
        # The order that the user chose within a file comes before that of its cells.
        order = design[name].cat.categories if name in DESIGN and name in design else []
        order = [value for value in dict.fromkeys([*order, *given]) if value in given]
        ours[name] = pd.Categorical(given, pd.Index(order, dtype=object))[owners]
    # These names stand for the design. A column of the user's that is not it gives way.
    same = [name for name in ours if name in obs and agree(obs[name], ours[name])]
    obs = make_way(obs.drop(columns=same), {*DESIGN, *ours}).assign(**ours)
    order = [*obs["clusters"].cat.categories] if "clusters" in obs else []
    named = np.concatenate([labels(sample) for sample in samples])
    obs["clusters"] = pd.Categorical(named, list(dict.fromkeys([*order, UNLABELLED])))
    obs.index = cell_names(obs)
    return obs


def agree(column: pd.Series, values: pd.Categorical) -> bool:
    theirs = as_categories(column)
    return bool((theirs.isna() | (np.asarray(theirs) == np.asarray(values))).all())


def cell_names(obs: pd.DataFrame) -> pd.Index:
    """The user's own names, with the sample before them only where they would repeat."""
    if obs.index.is_unique:
        return obs.index
    names = obs.index.to_numpy()
    from_table = names != obs["barcode"].to_numpy()
    kept = from_table & obs.index[from_table].is_unique
    return unique_index(np.where(kept, names, obs["sample"].to_numpy(object) + ":" + names))


def of_cells(obs: pd.DataFrame, kept: np.ndarray) -> pd.DataFrame:
    """The kept cells, without the samples that have none.

    A condition stays, so that its loss is noticed, unless it was only a name for doublets.
    """
    singlets = obs["doublet"].astype(str) != "True" if "doublet" in obs else np.ones_like(kept)
    columns = {}
    for name in filter(obs.__contains__, ("sample", *DESIGN)):
        used = obs[name][singlets if name == "condition" else kept].cat.remove_unused_categories()
        columns[name] = obs[name][kept].cat.set_categories(used.cat.categories)
    return obs[kept].assign(**columns)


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
