import os
import re
import sys
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

# A checkout uses its own packages. A wheel, or a module fetched from Git, uses the installed ones.
CHECKOUT = Path(str(workflow.current_basedir)).resolve().parents[1]
if (CHECKOUT / "flowmap_core").is_dir():
    sys.path[:0] = [str(CHECKOUT), str(CHECKOUT / "workflow")]

from flowmap_pipeline.runner import warm

if workflow.is_main_process and not (
    workflow.deployment_settings.deployment_method or workflow.output_settings.dryrun
):
    warm.prepare()

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.runner.code import script_command
from flowmap_pipeline.runner.engine import Supervisor
from flowmap_pipeline.runner.job import ENGINE_VARIABLE
from flowmap_pipeline.runner.launch import find_writable_caches
from flowmap_pipeline.runner.optional import Optional
from flowmap_pipeline.runner.resources import Scaled as scaled
from flowmap_pipeline.runner.resources import HUGE_MB, LARGE_MB, Shared, most_threads
from flowmap_pipeline.runner.run import Run
from flowmap_pipeline.settings.reading import as_typed
from flowmap_pipeline.stages import ANALYSIS, GEOMETRY, STAGES, in_use

try:
    RUN = Run(as_typed(config, workflow.configfiles, workflow.config_settings.config_args or []))
except InputError as error:
    sys.exit(f"Error: {error}")
Supervisor(workflow, RUN)

SAMPLE = RUN.outdir / "samples/{sample}"
COHORT = RUN.outdir / "cohorts/{cohort}"
USED = [stage.name for stage in in_use(ANALYSIS, RUN.settings)]
OPTIONAL = Optional(in_use(GEOMETRY, RUN.settings), on_node=workflow.remote_exec)
THREADS = most_threads(workflow.resource_settings.cores, on_node=workflow.remote_exec)
os.environ[ENGINE_VARIABLE] = str(os.getpid())
find_writable_caches()  # on a cluster node, for the second Snakemake that this one starts


wildcard_constraints:
    sample="|".join(map(re.escape, RUN.samples)),
    cohort="|".join(map(re.escape, RUN.cohorts)),
    block=r"\d+",


def script(name, stage=None):
    """The words that start a script. They hold a digest of the code, so an edit reruns it."""
    in_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
    words = script_command(name, draws=STAGES[stage or name].draws, in_conda=in_conda)
    return lambda wildcards: words


def settings(stage):
    """A function, because Snakemake would take the braces in a JSON string for wildcards."""
    return lambda wildcards: RUN.settings_of(stage)


def tables(stage):
    return [COHORT / "tables" / f"{name}.tsv" for name in STAGES[stage].tables]


def every_cohort(patterns):
    return expand(patterns, cohort=RUN.cohorts)


def reported(wildcards):
    return OPTIONAL.reported(RUN.outdir / "cohorts" / wildcards.cohort)
