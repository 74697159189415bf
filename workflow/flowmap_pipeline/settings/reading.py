"""What users give as settings, checked, with every fault explained."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.settings.model import Section, Settings


def load_settings(given: Mapping[str, Any]) -> Settings:
    """The complete settings. Raises `InputError` with every fault in `given`."""
    try:
        return Settings.model_validate(dict(given))
    except ValidationError as error:
        # A value that fits no member of a union is reported once for each.
        faults = dict(explain(fault) for fault in reversed(error.errors()))
        lines = [f"{name}: {text}".strip() for name, text in reversed(faults.items())]
        raise InputError("\n  ".join(["The configuration has faults:", *lines])) from None


def read_config(path: Path) -> dict[str, Any]:
    """The settings in a user's YAML or JSON file, not yet checked."""
    try:
        given = yaml.safe_load(path.read_bytes()) or {}
    except OSError as error:
        raise InputError(f"Cannot read the configuration {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"The configuration {path} is not valid YAML: {error}") from None
    if not isinstance(given, dict):
        raise InputError(f"The configuration {path} must consist of 'key: value' lines.")
    return given


def fields(section: type[Section] = Settings, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Every section and setting, under its dotted name."""
    for key, field in section.model_fields.items():
        yield prefix + key, field
        if field.default_factory:
            yield from fields(field.annotation, f"{prefix}{key}.")  # type: ignore[arg-type]


def explain(fault: Mapping[str, Any]) -> tuple[str, str]:
    known, place = dict(fields()), [str(part) for part in fault["loc"]]
    name = ".".join(place)
    if fault["type"] in ("extra_forbidden", "invalid_key"):
        near = get_close_matches(name.lower(), known, 1, 0.7)
        near += [path for path in known if path.endswith(f".{place[-1]}")]
        remedy = f"Did you mean {near[0]}?" if near else "docs/configuration.md lists the keys."
        if name in known:
            remedy = "Nest it, as in {}: {{{}: ...}}.".format(*name.split("."))
        return name, f"there is no such key. {remedy}"
    name = next(path for path in (".".join(place[:2]), place[0]) if path in known)
    cause = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if fault["type"] == "model_type":
        cause = "it should be a section of 'key: value' lines"
    extra: Any = known[name].json_schema_extra or {}
    cause = cause[0].lower() + cause[1:]
    return name, f"{fault['input']!r} cannot be used: {cause}. {extra.get('remedy', '')}"
