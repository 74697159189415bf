"""The estimators of velocity. All that the pipeline knows of one is its record here."""

from dataclasses import dataclass, replace

LEAST_RATIO = 0.01  # of unspliced to spliced, as in scVelo
DEGENERATE = "counts too few or too tied to fit"
FITS = "flowmap_pipeline.stages.estimate_velocity.fits"


@dataclass(frozen=True)
class Estimator:
    """One way to get velocities.

    Attributes
    ----------
    fit
        The function that fits a block of genes, as "module:name", so that only its job imports it.
    methods
        Its sentence in the report's methods, as a Jinja template.
    steady_state
        Whether its velocities are distances from a steady-state line. Only those are refitted.
    has_ratios
        Whether it gives steady-state ratios.
    needs_dynamics
        Whether `fit` only chooses genes, and the rule ``fit_dynamics`` makes the velocities.
    unfitted, remedy
        Why a gene that passed the other filters has no velocity, and what to do if too few do.
    """

    fit: str
    methods: str
    steady_state: bool = False
    has_ratios: bool = False
    needs_dynamics: bool = False
    unfitted: str = "poor fit"
    remedy: str = (
        "Unspliced and spliced counts barely vary together: check the counts, analyse more varied "
        "cells, or lower velocity.min_r2."
    )


def of_scvelo(model: str) -> Estimator:
    methods = (
        "RNA velocity {{ cite('velocity') }} was estimated with the " + model + " model of scVelo "
        "{{ versions.scvelo }} {{ cite('scvelo') }}, which gave {{ genes | counted('velocity "
        "gene') }} (steady-state R² above {{ settings.velocity.min_r2 }})."
    )
    return Estimator(f"{FITS}:{model}", methods, steady_state=True, has_ratios=True)


# The choices for velocity.mode.
MODES = {
    "deterministic": of_scvelo("deterministic"),
    "stochastic": of_scvelo("stochastic"),
    "dynamical": replace(
        of_scvelo("dynamical"),
        methods=of_scvelo("dynamical").methods
        + "{% if 'scvelo-rs' in versions %} Its rates were fitted with scvelo-rs "
        "{{ versions['scvelo-rs'] }}, a port of scVelo's algorithm.{% endif %}",
        steady_state=False,
        needs_dynamics=True,
        unfitted="poor dynamical fit",
    ),
}
IMPORTED = "imported"  # chosen by input.velocity
ESTIMATORS = MODES | {
    IMPORTED: Estimator(
        f"{FITS}:imported",
        "RNA velocities {{ cite('velocity') }} were supplied with the data, and were usable for "
        "{{ genes | counted('gene') }}.",
        unfitted="no finite imported velocity",
        remedy="Check that the layer in input.velocity is finite for the cohort's variable genes.",
    )
}
