"""The configuration: defaults, overridden by the user's values, checked against the schema."""

import math
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft202012Validator, ValidationError

from flowmap_core.errors import InputError
from flowmap_core.plan.places import DEFAULTS, ROOT


def load_config(given: Mapping[str, Any]) -> dict[str, Any]:
    """The complete configuration. Raises `InputError` with every fault in `given`."""
    defaults = yaml.safe_load(DEFAULTS.read_bytes())
    schema = yaml.safe_load((ROOT / "workflow/schemas/config.schema.yaml").read_bytes())
    config = complete(given, defaults, schema)
    errors = Draft202012Validator(schema).iter_errors(config)
    if faults := [fault for error in errors for fault in explain(error, schema)]:
        raise InputError("\n  ".join(["The configuration has faults:", *faults]))
    return config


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


def complete(value: Any, default: Any, schema: Mapping[str, Any]) -> Any:
    """`value` with defaults filled in, and with its parts in the types that `schema` asks for."""
    kinds = schema.get("type", [])
    if "object" in kinds and isinstance(value, Mapping | None):
        return {
            key: complete(item, default.get(key), schema["properties"].get(key, {}))
            for key, item in {**default, **(value or {})}.items()
        }
    if "array" in kinds:
        items = [] if value is None else value if isinstance(value, list | tuple) else [value]
        return [complete(item, None, schema["items"]) for item in items]
    if "string" in kinds and type(value) in (int, float):  # cluster 3, or a folder called 2024
        return str(value)
    if isinstance(value, str) and "string" not in kinds:
        return parse(value)
    if isinstance(value, float) and not math.isfinite(value):  # NaN would pass every bound
        return str(value)
    return (
        int(value) if "integer" in kinds and isinstance(value, float) and not value % 1 else value
    )


def parse(text: str) -> Any:
    """Snakemake's ``--config`` leaves nested values as text, and so does YAML for ``1e-2``."""
    word = text.strip().lower()
    try:
        number = float(word)
    except ValueError:
        return {"true": True, "false": False, "null": None}.get(word, word)
    if not math.isfinite(number):
        return text
    return number if number % 1 else int(number)


def explain(error: ValidationError, schema: Mapping[str, Any]) -> Iterator[str]:
    place = [str(part) for part in error.absolute_path]
    if error.validator == "additionalProperties":
        assert isinstance(error.schema, dict) and isinstance(error.instance, dict)
        known = list(keys(schema))
        for key in [key for key in error.instance if key not in error.schema["properties"]]:
            name = ".".join([*place, str(key)])
            near = get_close_matches(name.lower(), known, 1, 0.7)
            near += [path for path in known if path.endswith(f".{key}")]
            remedy = f"Did you mean {near[0]}?" if near else "docs/configuration.md lists the keys."
            if name in known:
                remedy = "Nest it, as in {}: {{{}: ...}}.".format(*name.split("."))
            yield f"{name}: there is no such key. {remedy}"
    else:
        assert isinstance(error.schema, dict)
        wanted = error.schema.get("description", "")
        yield f"{'.'.join(place)}: {error.message}. {wanted}".strip()


def keys(schema: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, part in schema.get("properties", {}).items():
        yield prefix + key
        yield from keys(part, f"{prefix}{key}.")


def select(config: Mapping[str, Any], *paths: str) -> dict[str, Any]:
    """The part of `config` that a step uses, so that no other change reruns it.

    >>> select({"seed": 0, "a": {"b": 1, "c": 2}}, "seed", "a.b")
    {'seed': 0, 'a': {'b': 1}}
    """
    chosen: dict[str, Any] = {}
    for path in paths:
        section, _, key = path.partition(".")
        if key:
            chosen.setdefault(section, {})[key] = config[section][key]
        else:
            chosen[section] = config[section]
    return chosen
