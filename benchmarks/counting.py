"""Time a run that starts from Cell Ranger's reads, and check its counts against the simulated."""

import argparse
import gzip
import shutil
import sys
import tempfile
from itertools import islice, product
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pysam
from launch import step_seconds, watch, workflow_command

from flowmap_pipeline.stages.simulate_toy import draw_cells, make_tissue

GENES, SPAN = 1000, 2000  # each gene has two exons of 300 bases round an intron of 400
READ_STARTS = {"spliced": 100, "unspliced": 450}


def write_reads(cells: ad.AnnData, folder: Path) -> int:
    """Writes ``outs/`` with one read for each molecule, and ``genes.gtf``. Returns the reads."""
    with (folder / "genes.gtf").open("w") as gtf:
        for (gene, name), exon in product(enumerate(cells.var_names), (0, 700)):
            place = f"1\t.\texon\t{SPAN * gene + exon + 1}\t{SPAN * gene + exon + 300}\t.\t+\t."
            gtf.write(f'{place}\tgene_id "{name}"; transcript_id "{name}";\n')
    barcodes = [f"{''.join(x)}-1" for x in islice(product("ACGT", repeat=16), cells.n_obs)]
    called = folder / "outs/filtered_feature_bc_matrix/barcodes.tsv.gz"
    called.parent.mkdir(parents=True)
    called.write_bytes(gzip.compress("\n".join(barcodes).encode()))
    bam, umis = str(folder / "outs/possorted_genome_bam.bam"), product("ACGT", repeat=14)
    header = pysam.AlignmentHeader.from_references(["1"], [SPAN * cells.n_vars])
    counts = {layer: cells.layers[layer].toarray().astype(int) for layer in READ_STARTS}
    with pysam.AlignmentFile(bam, "wb", header=header) as file:
        for gene, (layer, start) in product(range(cells.n_vars), READ_STARTS.items()):
            fields = f"r\t0\t1\t{SPAN * gene + start}\t255\t90M\t*\t0\t0\t{'A' * 90}\t*"
            for barcode in np.repeat(barcodes, counts[layer][:, gene]):
                line = f"{fields}\tCB:Z:{barcode}\tUB:Z:{''.join(next(umis))}"
                file.write(pysam.AlignedSegment.fromstring(line, header))
    pysam.index(bam)
    return sum(int(layer.sum()) for layer in counts.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--cores", type=int, default=2)
    given, rows = parser.parse_args(), []
    for count in given.cells:
        cells = draw_cells(make_tissue("fork", genes=GENES, depth=1000, seed=1), count, seed=1)
        with tempfile.TemporaryDirectory() as name:
            folder, results = Path(name), Path(name, "results")
            reads, genes = write_reads(cells, folder), f"input={{annotation: {name}/genes.gtf}}"
            command = [str(Path(sys.executable).with_name("flowmap")), "run", "--config", genes]
            command += ["--samples", f"{name}/samples.tsv", "--outdir", str(results)]
            for way, words in {
                "snakemake": workflow_command(folder / "outs", folder, given.cores, genes),
                "command": [*command, "--cores", str(given.cores)],
            }.items():
                shutil.rmtree(results, ignore_errors=True)
                row = {"reads": reads, "way": way, **watch(words, folder / "log")}
                found = ad.read_h5ad(next(results.glob("libraries/*/counts.h5ad")))
                found = found[found.obs_names.sort_values()]
                wrong = sum((found.layers[x] != cells.layers[x]).nnz for x in READ_STARTS)
                rows.append(
                    row | {"counting": step_seconds(results)["count_reads"], "wrong": wrong}
                )
    print(pd.DataFrame(rows).round(1).to_string(index=False))


if __name__ == "__main__":
    main()
