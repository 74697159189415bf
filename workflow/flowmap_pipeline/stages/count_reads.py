"""Counting Cell Ranger's reads with tidesurf, which is run as a separate program.

Only an edit to this file or its script counts a library again, so whatever decides the counts
belongs here.
"""

import gzip
import logging
import os
import re
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pysam
from anndata import AnnData, read_h5ad
from scipy import sparse

from flowmap_pipeline.errors import InputError

ATTRIBUTE = re.compile(r'(\w+) +"?([^";]*)"?')
TYPE_KEYS = ("transcript_type", "transcript_biotype", "gene_type", "gene_biotype")
TYPES = {"lincRNA": "lncRNA", "lnc_RNA": "lncRNA", "mRNA": "protein_coding"}
UNIQUE = 255  # the mapping quality of a read that has one place in the genome
GENES_EXAMINED, READS_A_GENE, FEWEST_READS = 3000, 200, 20
LEAST_AGREEMENT = 0.7  # of the reads, on the strand; an unstranded library has 0.5
PROGRESS_SECONDS = 60
# Its standard input closes if this job is killed, and then it must not go on for hours.
START_TIDESURF = """
import os, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
from tidesurf.main import main
main()
"""

logger = logging.getLogger(__name__)


@dataclass
class Transcript:
    chromosome: str
    strand: str
    gene_id: str
    symbol: str
    kind: str
    exons: list[tuple[int, int]] = field(default_factory=list)


def count_reads(bam: Path, barcodes: Path, gtf: Path, scratch: Path) -> AnnData:
    """The called cells' molecules in each gene of `gtf`. Temporary files go under `scratch`."""
    transcripts, cells = read_gtf(gtf), read_barcodes(barcodes)
    with TemporaryDirectory(dir=scratch, prefix=".counting.") as name:
        folder = Path(name).absolute()
        try:
            with pysam.AlignmentFile(str(indexed(bam, folder / "reads.bam"))) as reads:
                require_same_genome(reads, transcripts, gtf)
                orientation = find_orientation(reads, transcripts, set(cells))
                logger.info("Counting %s reads in %s", f"{reads.mapped:,}", bam)
        except (OSError, ValueError, pysam.SamtoolsError) as error:
            raise InputError(
                f"{bam} cannot be read as a sorted BAM file ({error}). Copy it again."
            ) from error
        write_gtf(transcripts, folder / "genes.gtf")
        (folder / "cells.txt").write_text("\n".join(cells) + "\n")
        # One row for each symbol, as tidesurf counts them.
        genes = {x.symbol: x.gene_id for x in reversed(transcripts.values())}
        del transcripts
        run_tidesurf(folder, orientation)
        counted = read_h5ad(next(folder.glob("tidesurf*.h5ad")))
    adata = with_every_gene(counted, dict(reversed(genes.items())))
    adata.uns["tidesurf"] = {"version": version("tidesurf"), "orientation": orientation}
    return adata


def read_barcodes(path: Path) -> list[str]:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
            return file.read().split()
    except (OSError, EOFError, ValueError) as error:
        raise InputError(f"{path} cannot be read ({error}). Copy it again.") from error


def read_gtf(path: Path) -> dict[str, Transcript]:
    """Each transcript's exons, from a GTF file in any of the usual dialects."""
    transcripts: dict[str, Transcript] = {}
    remedy = "Set input.annotation to genes/genes.gtf.gz of Cell Ranger's reference."
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
            for line in file:
                fields = line.split("\t")
                if len(fields) < 9 or fields[2] != "exon" or line.startswith("#"):
                    continue
                named = dict(ATTRIBUTE.findall(fields[8]))
                if (name := f"{fields[0]}{fields[6]}{named['transcript_id']}") not in transcripts:
                    gene = named["gene_id"]
                    symbol = named.get("gene_name") or named.get("gene") or gene
                    kind = next((named[k] for k in TYPE_KEYS if k in named), "protein_coding")
                    gene, symbol, kind = (re.sub(r"\s", "_", x) for x in (gene, symbol, kind))
                    transcripts[name] = Transcript(fields[0], fields[6], gene, symbol, kind)
                transcripts[name].exons.append((int(fields[3]), int(fields[4])))
    except (OSError, EOFError, ValueError, KeyError) as error:
        raise InputError(f"{path} cannot be read as a GTF file ({error!r}). {remedy}") from error
    if not transcripts:
        raise InputError(f"{path} lists no exons, so it is no GTF file of genes. {remedy}")
    return transcripts


def write_gtf(transcripts: dict[str, Transcript], path: Path) -> None:
    """In GENCODE's dialect, the only one that tidesurf reads."""
    with path.open("w", encoding="utf-8") as file:
        for number, each in enumerate(transcripts.values()):
            names = (
                f'gene_id "{each.gene_id}"; gene_name "{each.symbol}"; transcript_id "{number}"; '
                f'transcript_name "{number}"; transcript_type "{TYPES.get(each.kind, each.kind)}"'
            )
            span = min(each.exons)[0], max(end for _, end in each.exons)
            for rank, (start, end) in enumerate([span, *each.exons]):
                feature = "exon" if rank else "transcript"
                place = f"{each.chromosome}\t.\t{feature}\t{start}\t{end}\t.\t{each.strand}\t."
                file.write(f'{place}\t{names}; exon_number {rank}; exon_id "{number}.{rank}"\n')


def indexed(bam: Path, link: Path) -> Path:
    """A link to `bam` with an index beside it. Nothing is written to the user's folder."""
    link.symlink_to(bam.resolve())
    for suffix in (".bai", ".csi"):
        if (index := bam.with_name(bam.name + suffix)).is_file():
            link.with_name(link.name + suffix).symlink_to(index.resolve())
            return link
    logger.info("%s has no index, so one is made", bam)
    pysam.index("-c", str(link))
    return link


def require_same_genome(
    reads: pysam.AlignmentFile, transcripts: dict[str, Transcript], gtf: Path
) -> None:
    ends: dict[str, int] = defaultdict(int)
    for each in transcripts.values():
        ends[each.chromosome] = max(ends[each.chromosome], max(each.exons)[1])
    lengths = dict(zip(reads.references, reads.lengths, strict=True))
    mapped = {each.contig: each.mapped for each in reads.get_index_statistics()}
    remedy = "Set input.annotation to the GTF file of the reference that Cell Ranger was run with."
    # Each is weighed by its length too, since one short chromosome can hold most of the reads.
    for weights in (mapped, {name: lengths[name] * bool(mapped.get(name)) for name in lengths}):
        if sum(weights[name] for name in ends.keys() & weights.keys()) <= sum(weights.values()) / 2:
            lacking = sorted(lengths.keys() - ends.keys(), key=lambda name: -weights[name])
            raise InputError(
                f"The chromosomes of {gtf} ({', '.join(islice(ends, 3))}) do not match those of "
                f"the BAM file: it lacks {', '.join(lacking[:3]) or 'mapped reads'}. {remedy}"
            )
    for name, end in ends.items():
        if end > lengths.get(name, end):
            raise InputError(
                f"The chromosomes of {gtf} do not match those of the BAM file: its genes on {name} "
                f"reach {end:,}, beyond the end at {lengths[name]:,}. {remedy}"
            )


def find_orientation(
    reads: pysam.AlignmentFile, transcripts: dict[str, Transcript], cells: set[str]
) -> str:
    """Whether reads lie on their genes' strand (3' libraries) or against it (5').

    Only some reads of each gene count, so that a few genes with very many do not decide.
    """
    genes = list(
        {x.gene_id: x for x in transcripts.values() if x.chromosome in reads.references}.values()
    )
    votes: list[bool] = []
    called = 0
    for gene in genes[:: 1 + len(genes) // GENES_EXAMINED]:
        along = []
        for start, end in gene.exons:
            for read in islice(reads.fetch(gene.chromosome, start - 1, end), READS_A_GENE):
                # Of a pair, the second read is the one that is sequenced in every library.
                if read.mapping_quality == UNIQUE and not (read.is_paired and read.is_read1):
                    along.append(read.is_reverse == (gene.strand == "-"))
                    called += (
                        read.has_tag("CB") and read.has_tag("UB") and read.get_tag("CB") in cells
                    )
            if len(along) >= READS_A_GENE:
                break
        votes += along[:READS_A_GENE]
    if votes and not called:
        raise InputError(
            "No read in the BAM file has the barcode of a called cell (tags CB and UB). Use the "
            "BAM file and the filtered matrix of one run of Cell Ranger."
        )
    sense = float(np.mean(votes)) if len(votes) >= FEWEST_READS else 0.5
    if max(sense, 1 - sense) < LEAST_AGREEMENT:
        raise InputError(
            f"The strand of the library cannot be told: of {len(votes):,} reads in exons, "
            f"{sense:.0%} lie on the gene's strand. Check that input.annotation is for the "
            "same build of the genome as the BAM file."
        )
    orientation = "sense" if sense > 0.5 else "antisense"
    logger.info("Of %d reads in exons, %.0f%% are sense: %s", len(votes), 100 * sense, orientation)
    return orientation


def run_tidesurf(folder: Path, orientation: str) -> None:
    """Its progress goes to this job's log."""
    command = [sys.executable, "-I" if sys.flags.isolated else "-P", "-c", START_TIDESURF]
    command += ["--bam_path", "reads.bam", "--whitelist", "cells.txt", "--output", "."]
    command += ["--orientation", orientation, ".", "genes.gtf"]
    limits = {"TQDM_MININTERVAL": str(PROGRESS_SECONDS), "POLARS_MAX_THREADS": "1"}
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | limits, stdin=subprocess.PIPE
    ) as job:
        status = job.wait()
    if status:
        cause = " It was killed, probably for lack of memory." * (status < 0)
        raise RuntimeError(f"tidesurf ended with status {status}.{cause} The log has its messages.")


def with_every_gene(counted: AnnData, ids: dict[str, str]) -> AnnData:
    """tidesurf lists only the genes that it saw, and a cohort keeps only those in every sample."""
    var = pd.DataFrame({"gene_id": list(ids.values())}, index=list(ids))
    columns = var.index.get_indexer(counted.var_names)
    layers = {}
    for name in ("spliced", "unspliced", "ambiguous"):
        found = sparse.coo_matrix(counted.layers[name])
        entries = found.data, (found.row, columns[found.col])
        layers[name] = sparse.csr_matrix(entries, shape=(counted.n_obs, len(var)))
    return AnnData(obs=pd.DataFrame(index=counted.obs_names.astype(object)), var=var, layers=layers)
