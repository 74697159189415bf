"""The settings that a command was given: its files, then ``--config``, then its own options."""

from argparse import Namespace
from typing import Any

import yaml

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.nested import merged
from flowmap_pipeline.settings.reading import read_config


def given_settings(options: Namespace) -> dict[str, Any]:
    paths = {"samples": options.samples, "outdir": options.outdir}
    return merged(
        *map(read_config, options.configfile),
        *map(parse_setting, options.config),
        {key: path for key, path in paths.items() if path is not None},
    )


def parse_setting(entry: str) -> dict[str, Any]:
    """Values stay text, which the settings turn into their own types.

    >>> parse_setting("transitions.tau=0.2") == parse_setting("transitions={tau: 0.2}")
    True
    """
    name, equals, text = entry.partition("=")
    if not equals:
        raise InputError(f"--config {entry}: write KEY=VALUE. Name files to make before --config.")
    value: Any = None if text in ("", "null") else text
    if text.startswith(("{", "[")):
        try:
            value = yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise InputError(f"--config {entry} is not valid YAML: {error}") from None
    for key in reversed(name.split(".")):
        value = {key: value}
    return value
