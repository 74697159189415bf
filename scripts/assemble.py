"""Join the step files into flowmap.h5ad, and tabulate its cells and genes."""

from functools import partial
from pathlib import Path

from flowmap_core.result import Table
from flowmap_pipeline.runner.job import Output, run
from flowmap_pipeline.stages import STAGES
from flowmap_pipeline.stages.assemble import assemble, cell_table, gene_table
from flowmap_pipeline.store.reading import Steps
from flowmap_pipeline.store.tsv import write_tables


def main(steps: list[Path], out: Output, tables: list[Output], threads: int = 1) -> None:
    data = Steps(*steps, stage=STAGES["assemble"])
    listed = {Table.CELLS.entry: cell_table(data), Table.GENES.entry: gene_table(data)}
    assemble(data, out, threads, beside=[partial(write_tables, listed, tables)])


if __name__ == "__main__":
    run(main)
