"""RNA-velocity flow, from spliced and unspliced counts to a report."""

import argparse
import sys
from pathlib import Path

from flowmap_core import __version__
from flowmap_pipeline.cli.check import check
from flowmap_pipeline.cli.init import init
from flowmap_pipeline.cli.plan import plan
from flowmap_pipeline.cli.run import demo, run
from flowmap_pipeline.errors import InputError
from flowmap_pipeline.runner.job import explain
from flowmap_pipeline.runner.launch import find_writable_caches

EXAMPLES = """\
examples:
  flowmap demo
  flowmap init study && cd study
  flowmap check --configfile config.yaml
  flowmap run --samples samples.tsv --outdir results --cores 8
"""
PASSED_ON = """\
Other options, and files to make, go to Snakemake (see snakemake --help). The usual ones:
  -n, --dry-run         list the jobs, and run none
  --use-conda           run each step in its own conda environment
  --conda-prefix DIR    keep those environments in DIR
"""


def main() -> None:
    parser = build_parser()
    options, others = parser.parse_known_args()
    if others and options.command not in (run, demo):
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    options.for_snakemake = others
    try:
        find_writable_caches()
        options.command(options)
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {explain(error)}")
    except KeyboardInterrupt:
        sys.exit(130)


def build_parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("flowmap", None, __doc__, EXAMPLES, formatter_class=layout)
    parser.add_argument("--version", action="version", version=f"flowmap {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    parsers = {}
    for command in (demo, init, check, run, plan):
        parsers[command] = commands.add_parser(
            command.__name__,
            help=command.__doc__,
            description=command.__doc__,
            epilog=PASSED_ON if command in (run, demo) else None,
            formatter_class=layout,
            allow_abbrev=False,  # or an option of Snakemake's could be taken for one of these
        )
        parsers[command].set_defaults(command=command, samples=None, outdir=None)

    parsers[init].add_argument("folder", type=Path, nargs="?", default=Path(), help="default: here")
    for command in (check, run, plan):
        parsers[command].add_argument("--samples", metavar="SHEET", help="a sheet, or counts")
    for command in (demo, run, plan):
        add = parsers[command].add_argument
        add("--outdir", metavar="DIR", help="the folder for the results")
        add("--cores", "-c", metavar="N", help="how many cores to use")
    for command in (demo, check, run, plan):
        add_settings(parsers[command])
    for command in (demo, run):
        parsers[command].add_argument("--slurm", action="store_true", help="submit jobs to SLURM")
        parsers[command].add_argument(
            "--verbose", "-v", action="store_true", help="show Snakemake's own output"
        )
    parsers[check].add_argument("--all", action="store_true", help="read every sample in full")
    parsers[plan].add_argument("--target", choices=["all", "geometry", "robustness"], default="all")
    parsers[plan].add_argument("--use-conda", action="store_true", help="name environments")
    parsers[plan].add_argument("--conda-prefix", type=Path, metavar="DIR", help="reuse those here")
    return parser


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--configfile",
        "--configfiles",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE",
        help="YAML with the settings that differ from the defaults",
    )
    parser.add_argument(
        "--config",
        "-C",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="single settings, such as seed=1 or transitions.tau=0.2",
    )
