"""A result as the plots read it, whether it stands alone or was put into the user's own object."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from flowmap_core.result import Key, Place

COLOUR = "flowmap_colour"  # in a view: the column that colours the cells, and in uns its name
MOMENTS = (Key.MS, Key.MU)
GENE_LAYERS = (*MOMENTS, Key.VELOCITY)


def view(
    adata: AnnData, *, color: str | None = None, basis: str | None = None, gene: str | None = None
) -> AnnData:
    """The analysed cells under a result's own names, with the moments of `gene` at most."""
    if Key.RESULTS.get(adata) is None:
        raise ValueError("This object has no FlowMap results. Call flowmap_pipeline.annotate.")
    if gene is not None and gene not in Key.PLACED_GENES.get(adata, adata.var).index:
        raise ValueError(f"{gene!r} is not among the analysed genes. Add it to genes.keep.")
    placed = Key.PLACED.get(adata)
    if placed is None and color is None and basis is None:
        return adata
    cells = np.asarray(Key.ANALYSED.get(adata, np.ones(adata.n_obs)), bool)
    places = locate(adata, basis)
    var = Key.PLACED_GENES.get(adata, adata.var)

    def read(key: Place) -> Any:
        return places.get(key, key).of(adata)

    def moment(key: Key, name: str) -> np.ndarray:
        return np.asarray(read(key)[:, var.index.get_loc(name)])[cells]

    ours = [key for key in places if key.slot == "obs"]
    obs = adata.obs if placed is None else pd.DataFrame({k.entry: read(k).array for k in ours})
    obs = obs.set_axis(adata.obs_names)[cells]
    palette = places.get(Key.COLOURS, Key.COLOURS if placed is None else None)
    uns: dict[str, Any] = {Key.RESULTS.entry: dict(Key.RESULTS.of(adata), annotation={})}
    uns[Key.COLOURS.entry] = palette.get(adata, []) if palette else []
    if color in adata.obs:
        values = adata.obs[color][cells]
        named = values.dtype.kind not in "iuf"
        obs = obs.assign(**{COLOUR: values.astype("category").array if named else values.array})
        uns |= {COLOUR: color, f"{COLOUR}_colors": adata.uns.get(f"{color}_colors", [])}
    elif color in obs:  # such as "clusters", which an annotated object has under another name
        obs, uns[COLOUR] = obs.assign(**{COLOUR: obs[color]}), color
    elif color and color in var.index:
        obs = obs.assign(**{COLOUR: moment(Key.MS, color)})
        uns[COLOUR] = f"{color}, smoothed spliced counts"
    elif color in adata.var_names and adata.X is not None:
        values = adata[:, color].X
        values = values.toarray() if sparse.issparse(values) else np.asarray(values)
        obs, uns[COLOUR] = obs.assign(**{COLOUR: values[cells, 0]}), color
    elif color is not None:
        raise ValueError(f"color must name a column of obs or a gene, and {color!r} is neither")
    width = np.shape(read(Key.ARROWS))[1]  # the arrows on a basis such as PCA use its first axes
    obsm = {k.entry: np.asarray(read(k))[cells, :width] for k in (Key.EMBEDDING, Key.ARROWS)}
    if (fates := places.get(Key.FATE_SCORES, Key.FATE_SCORES).get(adata)) is not None:
        obsm[Key.FATE_SCORES.entry] = np.asarray(fates)[cells]
    if gene is None:
        return AnnData(obs=obs, uns=uns, obsm=obsm)
    held = [key for key in GENE_LAYERS if places.get(key, key).get(adata) is not None]
    layers = {key.entry: moment(key, gene)[:, None] for key in held}
    return AnnData(obs=obs, var=var.loc[[gene]], uns=uns, obsm=obsm, layers=layers)


def locate(adata: AnnData, basis: str | None) -> dict[Place, Place]:
    """Where `adata` holds those of a result's keys that are not in their usual place."""
    places: dict[Place, Place] = {}
    if basis:
        basis = basis.removeprefix("X_")
        positions = basis if f"X_{basis}" not in adata.obsm else f"X_{basis}"
        places[Key.EMBEDDING] = Place("obsm") / positions
        places[Key.ARROWS] = Place("obsm") / f"velocity_{basis}"
    if (placed := Key.PLACED.get(adata)) is not None:
        for scope in ("", basis):
            rows = placed[placed["basis"] == scope]
            found = {Place(row.key): Place(row.place) for row in rows.itertuples()}
            places = places | found if scope else found | places
    if basis and any(places[key].get(adata) is None for key in (Key.EMBEDDING, Key.ARROWS)):
        raise ValueError(
            f"There are no arrows on the basis {basis!r}; obsm holds {', '.join(adata.obsm)}. To "
            f"add them, call flowmap_pipeline.annotate(adata, result, basis={basis!r})."
        )
    return places
