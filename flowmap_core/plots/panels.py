"""Several plots in one figure."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from flowmap_core.plots import style


def panels(
    draws: Sequence[Callable[..., Any]],
    size: tuple[float, float],
    key: list[Line2D] | None = None,
    **options: Any,
) -> Figure:
    """A figure with a panel of `size` inches for each plot, and one legend for all."""
    columns = 2 if len(draws) == 4 else min(len(draws), 3)
    rows = -(-len(draws) // columns)
    width, height = size[0] * columns, size[1] * rows
    if key:
        width += style.legend_columns(key) * (0.6 + style.text_width(key))
        height = max(height, 0.3 + 0.18 * len(key) / style.legend_columns(key))
    figure = Figure((width, height), layout="constrained")
    for number, draw in enumerate(draws, 1):
        draw(ax=figure.add_subplot(rows, columns, number, **options))
    if key:
        style.add_legend(figure, key, loc="outside right center")
    return figure
