import os
import re
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from snakemake.exceptions import WorkflowError
from snakemake.settings.types import DeploymentMethod

# A checkout uses its own package. A wheel, or a module fetched from Git, uses the installed one.
CHECKOUT = Path(str(workflow.current_basedir)).resolve().parents[1]
if (CHECKOUT / "flowmap_core").is_dir():
    sys.path.insert(0, str(CHECKOUT))

from flowmap_core.errors import InputError
from flowmap_core.job import ENGINE_VARIABLE
from flowmap_core.launch import find_writable_caches
from flowmap_core.plan import lock, summary
from flowmap_core.plan.code import script_command
from flowmap_core.plan.resources import Scaled as scaled
from flowmap_core.plan.resources import most_threads
from flowmap_core.plan.run import Run


@contextmanager
def without_traceback():
    try:
        yield
    except InputError as error:
        raise WorkflowError(str(error)) from None


STARTED = time.time()
with without_traceback():
    RUN = Run(config)

SAMPLE = RUN.outdir / "samples/{sample}"
COHORT = RUN.outdir / "cohorts/{cohort}"
THREADS = most_threads(workflow.resource_settings.cores, on_node=workflow.remote_exec)
os.environ[ENGINE_VARIABLE] = str(os.getpid())
find_writable_caches()  # on a cluster node, for the second Snakemake that this one starts


wildcard_constraints:
    sample="|".join(map(re.escape, RUN.samples)),
    cohort="|".join(map(re.escape, RUN.cohorts)),
    block=r"\d+",


def script(name):
    """The words that start a script. They hold a digest of its code, so an edit reruns it."""
    in_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
    words = script_command(name, in_conda=in_conda)
    return lambda wildcards: words


def settings(*keys):
    """A function, because Snakemake would take the braces in a JSON string for wildcards."""
    return lambda wildcards: RUN.settings(*keys)


def tables(*names):
    return [COHORT / "tables" / f"{name}.tsv" for name in names]


def every_cohort(patterns):
    return expand(patterns, cohort=RUN.cohorts)


def prepare():
    """Refuse to start where jobs could not run safely."""
    with without_traceback():
        if workflow.non_local_exec:
            RUN.check_for_cluster(RUN.outdir, [Path.cwd(), *workflow.config_settings.config_args])
        lock.hold(RUN.outdir)


def tell(text):
    print(text, file=sys.stderr)
