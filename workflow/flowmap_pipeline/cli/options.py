"""The settings that a command was given: its files, then ``--config``, then its own options."""

from argparse import Namespace
from typing import Any

from flowmap_pipeline.nested import merged
from flowmap_pipeline.settings.reading import parse_setting, read_config


def given_settings(options: Namespace) -> dict[str, Any]:
    paths = {"samples": options.samples, "outdir": options.outdir}
    return merged(
        *map(read_config, options.configfile),
        *map(parse_setting, options.config),
        {key: path for key, path in paths.items() if path is not None},
    )
