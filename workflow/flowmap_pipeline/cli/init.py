"""``flowmap init``."""

import re
import shlex
from argparse import Namespace

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.settings.writing import defaults

SHEET = """\
# One row for each sample, with tabs between the columns. Lines that start with # are skipped.
# sample: a name of your choice.
# path: an .h5ad, .zarr or .loom, or the output folder of STARsolo, kb-python or alevin-fry.
#   A relative path starts at this file.
# Optional columns: condition, cohort, batch, donor, metadata (a table of cells),
#   suspension (cell or nucleus), and any of your own.
sample\tpath\tcondition
"""


def init(options: Namespace) -> None:
    """Write a commented config.yaml and samples.tsv to fill in."""
    config = "# Every setting, at its default. Relative paths start where you run flowmap.\n\n"
    config += re.sub(r"(?m)^samples:.*", "samples: samples.tsv # the sample sheet", defaults())
    files = {options.folder / "config.yaml": config, options.folder / "samples.tsv": SHEET}
    for path in files:
        if path.exists():
            raise InputError(f"{path} exists already. Move it, or name another folder.")
    options.folder.mkdir(parents=True, exist_ok=True)
    for path, text in files.items():
        path.write_text(text, encoding="utf-8")
        print(f"Wrote {path}")
    print(f"List your samples in the sheet. Then, in {shlex.quote(str(options.folder.resolve()))}:")
    print("  flowmap check --configfile config.yaml\n  flowmap run --configfile config.yaml")
