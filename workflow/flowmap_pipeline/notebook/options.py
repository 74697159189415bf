"""Checking what a call is given."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from anndata import AnnData

from flowmap_core.result import Key
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.nested import merged
from flowmap_pipeline.settings.model import Settings
from flowmap_pipeline.settings.reading import load_settings, read_config

Given = Mapping[str, Any] | str | PathLike[str] | None


def chosen_settings(*layers: Given) -> Settings:
    """Each layer is a dictionary or a YAML file, and overrides those before it."""
    given = [read_config(Path(x)) if isinstance(x, str | PathLike) else x or {} for x in layers]
    return load_settings(merged(*given))


def require_result(result: AnnData) -> None:
    if Key.FORMAT.get(result) is None or Key.MS.get(result) is None:
        raise InputError("The result must be what analyse returned, or a flowmap.h5ad.")
    if len(Key.SPLINE_GENES.of(result)) != Key.VELOCITY_GENES.of(result).sum():
        raise InputError("The result has lost some of its genes. Give it whole.")
