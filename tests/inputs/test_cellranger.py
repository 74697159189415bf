"""Cell Ranger's folders, counted by tidesurf."""

import gzip
import json

import anndata as ad
import numpy as np
import pysam
import pytest
from inputs import writers as w
from running import snakemake

from flowmap_pipeline.errors import InputError
from flowmap_pipeline.runner import code
from flowmap_pipeline.runner.run import Run
from flowmap_pipeline.stages.count_reads import count_reads

CELLS = [f"{barcode}-1" for barcode in w.BARCODES[:4]]
GENES = 6  # each has two exons of 300 bases round an intron of 400; the last has no reads
SPLICED, UNSPLICED = np.random.default_rng(0).integers(1, 5, (2, 4, GENES)) * (np.arange(GENES) < 5)


def gtf(path, chromosome="1", shift=0):
    """As Ensembl writes it, with spaces inside a value, and here without lines for transcripts."""
    rows = [
        f"{chromosome}\tx\texon\t{start + 1}\t{start + 300}\t.\t{'+-'[gene % 2]}\t.\t"
        f'gene_id "ENSG{gene:011}"; transcript_id "T{gene}"; gene_name "G{gene}"; '
        'transcript_biotype "protein_coding"; note "1 (as before)";'
        for gene in range(GENES)
        for start in (2000 * gene + shift, 2000 * gene + 700 + shift)
    ]
    return w.lines(path, rows)


def run_folder(folder, flipped=lambda number: False, name="possorted_genome_bam.bam", prefix=""):
    """Reads of the called cells and of one empty droplet, without an index."""
    called = folder / f"{prefix}filtered_feature_bc_matrix/barcodes.tsv.gz"
    called.parent.mkdir(parents=True)
    called.write_bytes(gzip.compress("\n".join(CELLS).encode()))
    reads = [
        (2000 * gene + offset, gene, cell)
        for gene in range(GENES)
        for offset, counts in ((100, SPLICED), (450, UNSPLICED))
        for cell, count in zip([*CELLS, "A" * 16 + "-1"], [*counts[:, gene], 1], strict=True)
        for _ in range(count)
    ]
    header = pysam.AlignmentHeader.from_references(["1"], [20_000])
    with pysam.AlignmentFile(folder / name, "wb", header=header) as file:
        for number, ((start, gene, cell), umi) in enumerate(
            zip(reads, w.random_barcodes(len(reads), 5), strict=True)
        ):
            flag = 16 * (gene % 2 != flipped(number))
            line = f"r{number} {flag} 1 {start} 255 50M * 0 0 {'A' * 50} * CB:Z:{cell} UB:Z:{umi}"
            file.write(pysam.AlignedSegment.fromstring(line.replace(" ", "\t"), header))
    return folder / name, called


@pytest.mark.parametrize("orientation", ["sense", "antisense"])
def test_either_strand_gives_the_true_counts_of_every_gene(tmp_path, orientation):
    files = run_folder(tmp_path / "outs", lambda number: orientation == "antisense")
    before = sorted(tmp_path.rglob("*"))
    adata = count_reads(*files, gtf(tmp_path / "g.gtf"), tmp_path)
    assert sorted(tmp_path.rglob("*")) == sorted([*before, tmp_path / "g.gtf"])
    assert adata.uns["tidesurf"]["orientation"] == orientation
    result = w.load(adata)
    w.assert_counts(result, SPLICED, UNSPLICED)
    assert list(result.obs_names) == CELLS and result.var["gene_id"]["G5"] == "ENSG00000000005"


def test_what_would_give_nonsense_is_refused(tmp_path):
    bam, called = run_folder(tmp_path / "a")
    unstranded, _ = run_folder(tmp_path / "b", lambda number: number % 2)
    genes, text = gtf(tmp_path / "g.gtf"), w.lines(tmp_path / "other.tsv", ["ACGT-1"])
    for files, message in [
        ((bam, called, gtf(tmp_path / "ucsc.gtf", "chr1")), r"\(chr1\) do not match.* lacks 1\."),
        ((bam, called, gtf(tmp_path / "old.gtf", shift=15_000)), "beyond the end at 20,000"),
        ((bam, called, text), "lists no exons"),
        ((bam, text, genes), "No read in the BAM file has the barcode"),
        ((unstranded, called, genes), "strand of the library cannot be told"),
        ((text, called, genes), "cannot be read as a sorted BAM"),
    ]:
        with pytest.raises(InputError, match=message):
            count_reads(*files, tmp_path)


def test_folders_of_count_and_multi_are_recognised(tmp_path):
    run_folder(tmp_path / "count/outs")
    for name in ("x", "y"):
        folder = tmp_path / f"multi/outs/per_sample_outs/{name}/count"
        run_folder(folder, name="sample_alignments.bam", prefix="sample_")
    config = {"input": {"annotation": gtf(tmp_path / "g.gtf")}}

    def run(*rows):
        return Run(config | {"samples": w.lines(tmp_path / "s.csv", ["sample,path", *rows])})

    both = run("a,count", "pool,multi")
    assert list(both.samples) == ["a", "x", "y"] and len(both.libraries) == 3
    assert run("y,multi").library_of == {"y": both.library_of["y"]}
    assert run("renamed,count/outs").sources("renamed") == both.sources("a")
    assert list(Run(config | {"samples": tmp_path / "multi"}).samples) == ["x", "y"]
    with pytest.raises(InputError, match="several rows hold a sample called 'x'"):
        run("x,count", "pool,multi")
    with pytest.raises(InputError, match=r"Set input\.annotation"):
        Run({"samples": tmp_path / "count"})
    w.h5ad(tmp_path / "count/outs")
    assert run("a,count").sources("a") == both.sources("a")
    counted = w.h5ad(tmp_path / "count/velocyto")
    assert run("a,count").sources("a") == [str(counted)]


def test_only_its_own_code_counts_a_library_again(monkeypatch):
    before = code.script_command("count_reads", draws=False, in_conda=False)
    monkeypatch.setattr(code, "digest", lambda draws: "upgraded")
    assert code.script_command("count_reads", draws=False, in_conda=False) == before


def test_a_real_five_prime_library_is_counted_once(tmp_path, shared_data):
    folder = shared_data / "formats/cellranger"
    target = "results/samples/cellranger/counts.h5ad"
    settings = {"annotation": str(folder / "genes.gtf.gz")}
    snakemake(tmp_path, target, "--config", f"samples={folder}", f"input={json.dumps(settings)}")
    adata = ad.read_h5ad(tmp_path / target)
    assert [adata.layers[name].sum() for name in ("spliced", "unspliced")] == [13_751, 462]
    assert adata.n_obs == 100 and adata.uns["import"]["format"] == "tidesurf"

    w.lines(tmp_path / "s.csv", ["sample,path,condition", f"other,{folder},ko"])
    changed = f"input={json.dumps(settings | {'labels': 'type', 'ambiguous': 'spliced'})}"
    planned = snakemake(tmp_path, "-n", "--config", "samples=s.csv", changed, "seed=1")
    assert "rule import_sample:" in planned and "rule count_reads:" not in planned
