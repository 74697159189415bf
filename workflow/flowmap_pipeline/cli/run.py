"""``flowmap run`` and ``flowmap demo``: Snakemake, set up so that a rerun always recovers."""

import os
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from contextlib import chdir
from pathlib import Path
from typing import Any

from flowmap_pipeline.cli.options import given_settings
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.runner import lock, warm
from flowmap_pipeline.runner.fingerprints import write_json
from flowmap_pipeline.runner.job import BRIEF_VARIABLE
from flowmap_pipeline.runner.launch import is_writable
from flowmap_pipeline.runner.places import SLURM_PROFILE, SNAKEFILE
from flowmap_pipeline.runner.run import Run

DEMO_OUTDIR = "flowmap-demo"


def run(options: Namespace) -> None:
    """Analyse the samples in a sheet, or finish an analysis that was stopped."""
    given = given_settings(options)
    if "samples" not in given:
        raise InputError("Name a sample sheet with --samples, or try: flowmap demo")
    start(given, options)


def demo(options: Namespace) -> None:
    """Analyse a small simulated cohort, by default into flowmap-demo/."""
    start({"outdir": DEMO_OUTDIR} | given_settings(options) | {"samples": None}, options)


def start(given: dict[str, Any], options: Namespace) -> None:
    if not (options.slurm or options.for_snakemake):
        warm.prepare()  # its imports take as long as Snakemake's
    parser, arguments = snakemake_arguments(options)
    if arguments.directory:
        Path(arguments.directory).mkdir(parents=True, exist_ok=True)
    with chdir(arguments.directory or "."):
        study = Run(given)
        # Snakemake keeps its logs in the folder that it works in, which must be writable.
        here = is_writable(Path(".snakemake"))
        arguments.directory = Path.cwd() if here else study.outdir.resolve()
        config = study.portable_config(str(study.outdir) if here else ".")
        if arguments.executor not in (None, "local", "dryrun", "touch"):
            study.check_for_cluster(config["outdir"], [arguments.directory])
        if arguments.dryrun:
            with tempfile.TemporaryDirectory() as folder:
                sys.exit(not execute(parser, arguments, config, Path(folder)))

        # Snakemake's own lock outlives a killed run, and does not see runs from other folders.
        arguments.nolock |= lock.hold(study.outdir)
        if not (options.verbose or arguments.printshellcmds):
            os.environ[BRIEF_VARIABLE] = "1"
        sys.exit(not execute(parser, arguments, config, study.outdir.absolute() / lock.STATE))


def snakemake_arguments(options: Namespace) -> tuple[ArgumentParser, Namespace]:
    # Importing Snakemake takes a second, which the other commands are spared.
    from snakemake.cli import parse_args
    from snakemake.exceptions import CliException, WorkflowError
    from snakemake.utils import available_cpu_count

    words = ["--profile", str(SLURM_PROFILE)] if options.slurm else []
    words += ["--cores", options.cores] if options.cores else []
    words += ["--snakefile", str(SNAKEFILE), "--keep-going", "--rerun-incomplete"]
    words += options.for_snakemake
    try:
        parser, arguments = parse_args(words)
    except (CliException, WorkflowError) as error:
        raise InputError(str(error)) from None
    if arguments.cores is None and arguments.jobs is None:
        arguments.cores = available_cpu_count()
    return parser, arguments


def execute(
    parser: ArgumentParser, arguments: Namespace, config: dict[str, Any], folder: Path
) -> bool:
    """Run Snakemake. The settings go in a file, because a cluster's shell reads ``--config``."""
    from snakemake.cli import args_to_api

    arguments.configfile = [folder / "requested.json"]
    write_json(arguments.configfile[0], config)
    return args_to_api(arguments, parser)
