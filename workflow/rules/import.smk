rule simulate_toy:
    """Simulate one sample of the toy cohort."""
    output:
        counts=RUN.outdir / "toy/{sample}.h5ad",
    log:
        SAMPLE / "logs/simulate_toy.log",
    wildcard_constraints:
        # Matches nothing in a real run, so a file of the user's is never taken for a toy's.
        sample=r"\w+" if RUN.is_toy else "(?!)",
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        mem_mb=scaled(500, 0),
        runtime=scaled(5, 0),
    params:
        script=script("simulate_toy"),
        number=lambda wildcards: list(RUN.samples).index(wildcards.sample),
        condition=lambda wildcards: RUN.samples[wildcards.sample].condition,
        seed=RUN.settings.seed,
    shell:
        "{params.script:q} --number {params.number} --condition {params.condition:q}"
        " --seed {params.seed} --out {output.counts:q} --log {log:q}"


rule count_reads:
    """Count the spliced and unspliced molecules in Cell Ranger's BAM file, with tidesurf."""
    input:
        bam=lambda wildcards: RUN.reads(wildcards.library)["bam"],
        barcodes=lambda wildcards: RUN.reads(wildcards.library)["barcodes"],
        gtf=lambda wildcards: RUN.reads(wildcards.library)["gtf"],
    output:
        counts=RUN.outdir / "libraries/{library}/counts.h5ad",
    log:
        RUN.outdir / "libraries/{library}/logs/count_reads.log",
    wildcard_constraints:
        library="|".join(RUN.libraries) or "(?!)",
    conda:
        "../../envs/tidesurf.yaml"
    threads: 1
    resources:
        # tidesurf holds every read that it counts in memory.
        mem_mb=scaled(6000, 4),
        runtime=scaled(30, 0.015),
    params:
        script=script("count_reads"),
    shell:
        "{params.script:q} --bam {input.bam:q} --barcodes {input.barcodes:q} --gtf {input.gtf:q}"
        " --out {output.counts:q} --log {log:q}"


rule import_sample:
    """Read one sample's counts, and the user's annotations, into a clean AnnData file."""
    input:
        lambda wildcards: RUN.sources(wildcards.sample),
    output:
        counts=SAMPLE / "counts.h5ad",
    log:
        SAMPLE / "logs/import_sample.log",
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        mem_mb=scaled(1500, 4),
        runtime=scaled(10, 0.01),
    params:
        script=script("import_sample"),
        sample=lambda wildcards: RUN.source(wildcards.sample),
        settings=settings("import_sample"),
    shell:
        "{params.script:q} --sample {params.sample:q} --settings {params.settings:q}"
        " --out {output.counts:q} --log {log:q}"
