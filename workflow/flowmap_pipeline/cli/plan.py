"""``flowmap plan``: the jobs of a run, read from the Snakemake rules for Nextflow to carry out."""

import inspect
import json
import os
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from flowmap_pipeline.cli.options import given_settings
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.runner.places import SLURM_PROFILE, SNAKEFILE
from flowmap_pipeline.runner.resources import MOST_THREADS, Scaled
from flowmap_pipeline.runner.run import Run
from flowmap_pipeline.runner.safekeeping import refuse_outputs_as_inputs

# Each Nextflow task has a folder of its own, in which this stands for the output folder.
TASK_OUTDIR = "results"


def plan(options: Namespace) -> None:
    """Print every job of a run as JSON. The Nextflow workflow reads this."""
    if options.cores and not (options.cores.isdecimal() and int(options.cores)):
        raise InputError(f"--cores {options.cores}: give a whole number, 1 or more.")
    study = Run(given_settings(options))
    study.outdir = study.outdir.absolute()  # the rules are read in another folder
    jobs = list_jobs(study.portable_config(TASK_OUTDIR), study, options)
    print(json.dumps({"outdir": str(study.outdir.absolute()), "jobs": jobs}, indent=2))


def list_jobs(config: dict[str, Any], study: Run, options: Namespace) -> list[dict[str, Any]]:
    from snakemake.api import SnakemakeApi
    from snakemake.settings import types

    from flowmap_pipeline.runner.engine import is_output

    use_conda = options.use_conda
    deployment = types.DeploymentSettings(
        deployment_method={types.DeploymentMethod.CONDA} if use_conda else set(),
        conda_prefix=options.conda_prefix and options.conda_prefix.absolute(),
    )
    attempts = 1 + yaml.safe_load((SLURM_PROFILE / "config.yaml").read_bytes())["retries"]
    output = types.OutputSettings(quiet={types.Quietness.ALL}, enable_file_logging=False)
    with tempfile.TemporaryDirectory() as empty, SnakemakeApi(output) as api:
        rules = api.workflow(
            types.ResourceSettings(cores=int(options.cores or MOST_THREADS)),
            types.ConfigSettings(config=config),
            deployment_settings=deployment,
            snakefile=SNAKEFILE,
            workdir=Path(empty),
        )
        rules.dag(types.DAGSettings(targets={options.target}))
        # Snakemake's public interface prints its graph of jobs, but does not return it. So
        # this uses private names, and pyproject.toml holds Snakemake to the releases tested.
        workflow = rules._workflow
        refuse_outputs_as_inputs(study, partial(is_output, workflow, Path(TASK_OUTDIR)))
        workflow._prepare_dag(forceall=True, ignore_incomplete=True, lock_warn_only=True)
        workflow._build_dag()
        jobs = [describe(job, attempts, use_conda) for job in workflow.dag.jobs if job.is_shell]
    return sorted(jobs, key=lambda job: job["id"])


def describe(job: Any, attempts: int, use_conda: bool) -> dict[str, Any]:
    paths = [Path(path) for path in job.input]
    made = [path for path in paths if not path.is_absolute()]
    own = [path.stat() for path in paths if path.is_absolute()]
    return {
        "id": identify(job),
        "rule": job.rule.name,
        "needs": sorted(map(identify, job.dag.dependencies[job])),
        "command": job.shellcmd,
        "inputs": [os.path.relpath(path, TASK_OUTDIR) for path in made],
        # The user's files are read where they are, so only this tells -resume of a change.
        "sources": [{"bytes": status.st_size, "changed": status.st_mtime_ns} for status in own],
        "environment": environment(job) if use_conda else None,
        "threads": job.threads,
        "attempts": [
            {name: request(job, name, attempt) for name in ("mem_mb", "runtime")}
            for attempt in range(1, attempts + 1)
        ],
    }


def identify(job: Any) -> str:
    return "/".join([job.rule.name, *job.wildcards])


def environment(job: Any) -> str:
    """The environment that Snakemake built for this job if there is one, else its recipe."""
    built = job.conda_env.address
    return (
        built if Path(built, "conda-meta").is_dir() else os.path.normpath(str(job.conda_env.file))
    )


def request(job: Any, name: str, attempt: int) -> dict[str, float]:
    """A request as a line in the size of the inputs, because those do not exist yet."""
    rule = inspect.unwrap(job.rule.resources[name]._evaluator)
    if not isinstance(rule, Scaled):
        return {"base": job.resources[name], "per_mb": 0}
    base = rule.request(0, attempt)
    return {"base": base, "per_mb": rule.request(1, attempt) - base}
