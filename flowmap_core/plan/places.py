"""Where the workflow's own files are: beside the package in a checkout, inside it in a wheel."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent
SNAKEFILE = ROOT / "workflow/Snakefile"
DEFAULTS = ROOT / "config/config.yaml"
SLURM_PROFILE = ROOT / "workflow/profiles/slurm"
