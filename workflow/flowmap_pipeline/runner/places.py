"""Where the workflow's own files are: around the package in a checkout, inside it in a wheel."""

from pathlib import Path

import flowmap_core

CORE = Path(flowmap_core.__file__).resolve().parent
PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]
SNAKEFILE = ROOT / "workflow/Snakefile"
SLURM_PROFILE = ROOT / "workflow/profiles/slurm"
