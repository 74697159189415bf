"""Nested dictionaries, as settings and stored results are."""

from collections.abc import Mapping
from typing import Any


def merged(*mappings: Mapping[str, Any]) -> dict[str, Any]:
    """Nested dictionaries combined; later values win."""
    result: dict[str, Any] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else value
    return result
