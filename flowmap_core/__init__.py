"""The library behind FlowMap Pipeline: mathematics, geometry, plots, and the names of results."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from flowmap_core.maths.projection import project_velocities as project_velocities
    from flowmap_core.maths.spline import Spline as Spline
    from flowmap_core.maths.spline import fit_spline as fit_spline
    from flowmap_core.maths.transitions import transition_scores as transition_scores

__version__ = "0.5.1"

# Loaded on first use, because Snakemake imports this package where NumPy may be absent.
_MODULES = {
    "Spline": "spline",
    "fit_spline": "spline",
    "project_velocities": "projection",
    "transition_scores": "transitions",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.maths.{_MODULES[name]}"), name)
