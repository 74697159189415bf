import re
import sys
import time
from pathlib import Path

from snakemake.exceptions import WorkflowError
from snakemake.settings.types import DeploymentMethod

ROOT = Path(str(workflow.current_basedir)).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from flowmap_core.errors import InputError
from flowmap_core.plan import summary
from flowmap_core.plan.code import digest
from flowmap_core.plan.run import Run

STARTED = time.time()
try:
    RUN = Run(ROOT, config)
except InputError as error:
    raise WorkflowError(str(error)) from None

SAMPLE = RUN.outdir / "samples/{sample}"
COHORT = RUN.outdir / "cohorts/{cohort}"
THREADS = min(workflow.resource_settings.cores or 8, 8)


wildcard_constraints:
    sample="|".join(map(re.escape, RUN.samples)),
    cohort="|".join(map(re.escape, RUN.cohorts)),
    block=r"\d+",


def script(name):
    """The words that start a script. They hold a digest of its code, so an edit reruns it."""
    path = ROOT / "scripts" / f"{name}.py"
    in_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
    variables = [f"PYTHONPATH={ROOT}", f"FLOWMAP_CODE={digest(path)}"]
    # -s keeps the packages in the user's home out of a rule's environment.
    python = ["python", "-s"] if in_conda else [sys.executable]
    return lambda wildcards: ["env", *variables, *python, str(path)]


def settings(*keys):
    """A function, because Snakemake would take the braces in a JSON string for wildcards."""
    return lambda wildcards: RUN.settings(*keys)


def tables(*names):
    return [COHORT / "tables" / f"{name}.tsv" for name in names]


def every_cohort(patterns):
    return expand(patterns, cohort=RUN.cohorts)


def scaled(base, per_mb):
    """A request that grows with the size of the job's input, and again with each retry."""
    return lambda wildcards, input, attempt: int((base + per_mb * input.size_mb) * attempt)


def tell(text):
    print(text, file=sys.stderr)
