"""Putting the report's parts into one page."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from flowmap_core.store import Steps


def render(
    data: Steps, cohort: str, figures: Path, sections: Sequence[Path], settings: Mapping[str, Any]
) -> str:
    evidence = data.uns["flowmap"]["tables"]["cluster_evidence"]
    return f"<!doctype html><meta charset=utf-8><h1>{escape(cohort)}</h1>{evidence.to_html()}"
