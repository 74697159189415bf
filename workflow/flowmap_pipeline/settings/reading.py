"""What users give as settings, checked, with every fault explained."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.nested import merged
from flowmap_pipeline.settings.model import Section, Settings


class TextLoader(yaml.SafeLoader):
    """YAML whose values stay as typed, for the settings to convert: 010 is a label, and not 8."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [rule for rule in rules if rule[0].endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if (name := str(key.value)) in lines:
                raise yaml.YAMLError(
                    f"'{name}' is on line {lines[name]} and again on line "
                    f"{key.start_mark.line + 1}, which would undo the first. Give it once."
                )
            lines[name] = key.start_mark.line + 1
        return super().construct_mapping(node, deep)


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
        content = path.read_bytes()
        # JSON is YAML, but for the tabs that may indent it.
        given = (
            yaml.load(content.expandtabs() if path.suffix == ".json" else content, TextLoader) or {}
        )
    except OSError as error:
        raise InputError(f"Cannot read the configuration {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"The configuration {path} is not valid YAML: {error}") from None
    if not isinstance(given, dict):
        raise InputError(f"The configuration {path} must consist of 'key: value' lines.")
    return given


def parse_setting(entry: str) -> dict[str, Any]:
    """One KEY=VALUE of ``--config``.

    >>> parse_setting("transitions.tau=0.2") == parse_setting("transitions={tau: 0.2}")
    True
    """
    name, equals, text = entry.partition("=")
    if not equals:
        raise InputError(f"--config {entry}: write KEY=VALUE. Name files to make before --config.")
    value: Any = None if text in ("", "null") else text
    if text.startswith(("{", "[")):
        try:
            value = yaml.load(text, TextLoader)
        except yaml.YAMLError as error:
            raise InputError(f"--config {entry} is not valid YAML: {error}") from None
    for key in reversed(name.split(".")):
        value = {key: value}
    return value


def as_typed(config: Mapping[str, Any], files: Iterable[Any], entries: Iterable[str]) -> Any:
    """Snakemake's `config`, with the text that it turned into numbers, dates or truth values."""

    def restored(value: Any, typed: Any) -> Any:
        if isinstance(value, Mapping) and isinstance(typed, dict):
            return {k: restored(v, typed[k]) if k in typed else v for k, v in value.items()}
        if isinstance(value, list) and isinstance(typed, list) and len(value) == len(typed):
            return list(map(restored, value, typed))
        # A workflow that uses this one as a module may have set other values since.
        for read in (yaml.safe_load, float) if isinstance(typed, str) else ():
            with suppress(ValueError, yaml.YAMLError):
                if read(typed) == value and not isinstance(value, str):
                    return typed
        return None if typed is None and value == "~" else value

    present = [path for file in files if (path := Path(file)).is_file()]
    return restored(config, merged(*map(read_config, present), *map(parse_setting, entries)))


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
