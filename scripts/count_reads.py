"""Count the spliced and unspliced molecules in Cell Ranger's BAM file, with tidesurf."""

from pathlib import Path

from flowmap_pipeline.runner.job import Output, run
from flowmap_pipeline.stages.count_reads import count_reads


def main(bam: Path, barcodes: Path, gtf: Path, out: Output) -> None:
    adata = count_reads(bam, barcodes, gtf, scratch=out.parent)
    adata.write_h5ad(out, convert_strings_to_categoricals=False)


if __name__ == "__main__":
    run(main)
