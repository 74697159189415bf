"""How well the spline fits, how the transition scores behave, and where they lead."""

from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from flowmap_core.maths.arrays import ratio
from flowmap_core.maths.groups import conditions
from flowmap_core.plots import flow, style
from flowmap_core.plots.view import view
from flowmap_core.result import SPACES, Key, Table

SPACE_COLOURS = dict(zip(SPACES, ["#0072B2", "#E69F00", "#009E73"], strict=True))


def spline_r2(adata: AnnData, *, ax: Axes | None = None) -> Axes:
    """Held-out R2 of the velocity genes. Values below 0 are counted at 0."""
    axes, r2 = style.axes_for(ax), Key.SPLINE.of(adata)["r2"]
    axes.stairs(*np.histogram(np.clip(r2, 0, 1), 25, (0, 1)), fill=True, color="#0072B2")
    axes.set(
        title=f"Spline fit, median R² {np.nanmedian(r2):.2f}", xlabel="held-out R²", ylabel="genes"
    )
    return axes


def tangent_share(adata: AnnData, *, ax: Axes | None = None, basis: str | None = None) -> Axes:
    """The share of each cell's velocity that the embedding can show."""
    adata = view(adata, basis=basis)
    axes, cells = style.axes_for(ax), np.arange(adata.n_obs)
    cells = style.visible(axes, cells)
    share = Key.TANGENT_SHARE.of(adata).to_numpy()[cells]
    size = np.clip(10_000 / len(cells), 1, 12)
    look = style.dot(size) | {"vmin": 0, "vmax": 1}
    points = axes.scatter(*flow.plane(adata)[0][cells].T, c=share, **look)
    axes.figure.colorbar(points, ax=axes, shrink=0.7)
    axes.set(title="Share of velocity in the tangent plane", aspect="equal")
    axes.set_axis_off()
    return axes


def best_cosines(adata: AnnData, *, ax: Axes | None = None) -> Axes:
    """How well each cell's best neighbour lines up with its velocity, in each space."""
    adata = view(adata)
    values = {name: space.measure("best_cosine").of(adata) for name, space in SPACES.items()}
    axes = cumulative(ax, values)
    axes.axvspan(-1, 0, color="#eeeeee", zorder=0)
    axes.text(-0.5, 0.45, "every neighbour\nis opposed", ha="center", color="#555555", size=8)
    axes.set(title="Best neighbour", xlabel="largest cosine", xlim=(-1, 1.02))
    return axes


def score_entropy(adata: AnnData, *, ax: Axes | None = None) -> Axes:
    """How evenly each cell's scores are spread over its neighbours, in each space."""
    adata, values = view(adata), {}
    for space in SPACES:
        most = np.log(SPACES[space].measure("neighbours").of(adata).clip(1))
        values[space] = ratio(SPACES[space].measure("entropy").of(adata), most)
    axes = cumulative(ax, values)
    title = f"Spread of scores, tau = {Key.TAU.of(adata):g}"
    axes.set(title=title, xlabel="entropy (0: one neighbour, 1: uniform)", xlim=(0, 1))
    return axes


def cumulative(ax: Axes | None, values: dict[str, Any]) -> Axes:
    axes, shares = style.axes_for(ax), np.linspace(0, 1, 201)
    for (space, column), line in zip(values.items(), ["-", "--", ":"], strict=True):
        quantiles = np.nanquantile(column, shares)
        axes.plot(quantiles, shares, line, color=SPACE_COLOURS[space], label=space)
    axes.legend(frameon=False, loc="upper left")
    axes.locator_params(nbins=4)
    axes.set(ylabel="share of cells at or below", ylim=(0, 1))
    return axes


def rule_comparison(adata: AnnData, *, ax: Axes | None = None) -> Axes:
    """How much of a cell's score moves at half and twice tau, and under the other rules."""
    axes, table = style.axes_for(ax), Table.TRANSITION_RULES.of(adata)
    for number, space in enumerate(SPACES):
        rows = table[table["space"] == space][1:]  # the first row is the rule in use
        place = np.arange(len(rows)) + 0.27 * (number - 1)
        axes.barh(place, rows["score_moved"], 0.27, color=SPACE_COLOURS[space], label=space)
    names = [f"tau = {r.tau:g}" if r.rule == "cosine" else r.rule for r in rows.itertuples()]
    axes.set_yticks(range(len(names)), names)
    axes.legend(frameon=False, loc="upper right")
    axes.set(title="Other choices", xlabel="mean share of score moved", xlim=(0, 1))
    axes.invert_yaxis()
    return axes


def cluster_flows(
    adata: AnnData,
    *,
    ax: Axes | None = None,
    condition: str | None = None,
    space: str = "genes",
    fade: bool = True,
) -> Axes:
    """The score from each cluster to each other one, less what uniform scores would give."""
    adata = view(adata)
    axes, cells = style.axes_for(ax), style.cells_of(adata, condition)
    table = Table.CLUSTER_FLOWS.of(adata)
    table = table[(table["space"] == space) & (table["source"] != table["target"])]
    limit = np.max(table["excess"].abs().to_numpy(), initial=1e-3)
    table = table[table["condition"] == conditions(adata.obs)[cells[0]]]
    labels = adata.obs["clusters"].cat.categories
    excess = table.pivot(index="source", columns="target", values="excess")
    excess = excess.reindex(index=labels, columns=labels).to_numpy(float)
    solid = np.zeros(len(labels), bool)
    codes = adata.obs["clusters"].cat.codes.to_numpy()
    solid[codes[cells]] = flow.supported_cells(adata, fade)[cells]
    mesh = axes.pcolormesh(
        excess, cmap=style.SIGNED, vmin=-limit, vmax=limit, edgecolor="#e8e8e8", linewidth=0.4
    )
    for row in np.flatnonzero(~solid):
        axes.axhspan(row, row + 1, color="#ffffffaa", linewidth=0)
    ticks, names = np.arange(len(labels)) + 0.5, [style.literal(label) for label in labels]
    axes.set_xticks(ticks, names, rotation=90, size=8)
    axes.set_yticks(ticks, names, size=8)
    for text, firm in zip(axes.get_yticklabels(), solid, strict=True):
        text.set_color(style.INK if firm else "#999999")
    note = "" if solid.all() else " (faded: flow not supported)"
    axes.set(xlabel="to", ylabel=f"from{note}", aspect="equal", ylim=(len(labels), 0))
    axes.set_title(style.literal(condition or ""))
    tau = Key.TAU.of(adata)
    label = f"score above uniform\n({space} space, tau = {tau:g})".replace("genes", "gene")
    axes.figure.colorbar(mesh, ax=axes, shrink=0.6, label=label)
    return axes
