"""``flowmap run`` and ``flowmap demo``: Snakemake, set up so that a rerun always recovers."""

import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from contextlib import chdir
from pathlib import Path
from typing import Any

from flowmap_pipeline.cli.options import given_settings
from flowmap_pipeline.cli.workplace import Workplace, write_json
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.runner import lock, summary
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
    parser, arguments = snakemake_arguments(options)
    if arguments.directory:
        Path(arguments.directory).mkdir(parents=True, exist_ok=True)
    with chdir(arguments.directory or "."):
        study = Run(given)
        place = Workplace.of(study.outdir)
        if arguments.executor not in (None, "local", "dryrun", "touch"):
            study.check_for_cluster(place.outdir, [place.folder])
        config = study.portable_config(place.outdir)
        arguments.directory = place.folder
        arguments.forceall |= place.records_lost
        if arguments.dryrun:
            with tempfile.TemporaryDirectory() as folder:
                sys.exit(not execute(parser, arguments, config, Path(folder)))

        # Snakemake's own lock outlives a killed run, and does not see runs from other folders.
        arguments.nolock |= lock.hold(study.outdir)
        if not place.records_lost:
            place.remember()
        started = time.time()
        if not execute(parser, arguments, config, study.outdir.absolute() / lock.STATE):
            sys.exit(summary.failures(study, started) or 1)
        # Lost records are back only if results were made, which options such as --dag do not do.
        if any(path.stat().st_mtime >= started for path in study.outdir.glob("cohorts/*/*.h5ad")):
            place.remember()
        print(summary.results(study), file=sys.stderr)


def snakemake_arguments(options: Namespace) -> tuple[ArgumentParser, Namespace]:
    # Importing Snakemake takes a second, which the other commands are spared.
    from snakemake.cli import parse_args
    from snakemake.exceptions import CliException, WorkflowError
    from snakemake.utils import available_cpu_count

    words = ["--profile", str(SLURM_PROFILE)] if options.slurm else []
    words += ["--cores", options.cores] if options.cores else []
    words += ["--snakefile", str(SNAKEFILE), "--keep-going", "--rerun-incomplete"]
    # The hooks stay silent when there is nothing to do, so this command does their work.
    words += ["--no-hooks", *options.for_snakemake]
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

    arguments.configfile = [folder / "config.json"]
    write_json(arguments.configfile[0], config)
    return args_to_api(arguments, parser)
