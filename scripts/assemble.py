"""Join the step files into flowmap.h5ad, and tabulate its cells and genes."""

from pathlib import Path

from flowmap_core.job import Output, run
from flowmap_core.steps.assemble import assemble
from flowmap_core.steps.tables import cell_table, gene_table
from flowmap_core.store import Steps
from flowmap_core.tsv import write_tables


def main(steps: list[Path], out: Output, tables: list[Output]) -> None:
    data = Steps(*steps)
    assemble(data, out)
    write_tables({"cells": cell_table(data), "genes": gene_table(data)}, tables)


if __name__ == "__main__":
    run(main)
