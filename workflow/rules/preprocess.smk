rule preprocess:
    """Filter and normalise a cohort's counts, and build its neighbour graph."""
    input:
        counts=lambda wildcards: expand(
            rules.import_sample.output.counts,
            sample=[sample.name for sample in RUN.cohorts[wildcards.cohort]],
        ),
    output:
        step=COHORT / "steps/preprocess.h5",
        tables=tables("preprocess"),
    log:
        COHORT / "logs/preprocess.log",
    conda:
        "../../envs/scanpy.yaml"
    threads: THREADS
    resources:
        mem_mb=scaled(2000, 2.5),
        runtime=scaled(10, 0.01),
    params:
        script=script("preprocess"),
        rows=lambda wildcards: RUN.rows(wildcards.cohort),
        settings=settings("preprocess"),
    shell:
        "{params.script:q} --counts {input.counts:q} --rows {params.rows:q}"
        " --settings {params.settings:q} --out {output.step:q} --tables {output.tables:q}"
        " --threads {threads} --log {log:q}"


EMBED = "embed" if "embed" in USED else "embed_with_velocity"


rule embed:
    """Lay the cells out with UMAP, or take the user's embedding."""
    input:
        cells=rules.preprocess.output.step,
        # Usually nothing, so that the embedding and the velocities are made side by side.
        velocity=lambda wildcards: expand(
            [] if EMBED == "embed" else [*VELOCITY, rules.refit_velocities.output.step],
            **wildcards,
        ),
    output:
        step=COHORT / "steps/embedding.h5",
    log:
        COHORT / "logs/embed.log",
    conda:
        "../../envs/umap.yaml"
    threads: 1
    resources:
        mem_mb=scaled(1000, 1),
        runtime=scaled(10, 0.01),
    params:
        script=script(EMBED),
        settings=settings(EMBED),
    shell:
        "{params.script:q} --steps {input:q} --settings {params.settings:q}"
        " --out {output.step:q} --log {log:q}"
