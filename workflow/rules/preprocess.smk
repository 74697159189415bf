rule preprocess:
    """Filter and normalise a cohort's counts, and build its neighbour graph."""
    input:
        counts=lambda wildcards: expand(
            rules.import_sample.output.counts,
            sample=[sample.name for sample in RUN.cohorts[wildcards.cohort]],
        ),
    output:
        step=COHORT / "steps/preprocess.h5",
        tables=tables("sample_qc", "cell_funnel", "dropped_cells", "dropped_genes"),
    log:
        COHORT / "logs/preprocess.log",
    conda:
        "../../envs/scanpy.yaml"
    threads: THREADS
    resources:
        mem_mb=scaled(2000, 2),
        runtime=scaled(10, 0.01),
    params:
        script=script("preprocess"),
        rows=lambda wildcards: RUN.rows(wildcards.cohort),
        settings=settings("seed", "input", "cells", "genes", "graph"),
    shell:
        "{params.script:q} --counts {input.counts:q} --rows {params.rows:q}"
        " --settings {params.settings:q} --out {output.step:q} --tables {output.tables:q}"
        " --threads {threads} --log {log:q}"


GEOMETRY = RUN.config["geometry"]
EMBEDDED_WITH_VELOCITY = GEOMETRY["velocity_embedding"] or GEOMETRY["refine"]
LAYOUT_KEYS = ["spline", "geometry.smoothing", "geometry.refine", "geometry.refine_weight"]
LAYOUT_KEYS += ["geometry.velocity_embedding", "geometry.velocity_weight"]


rule embed:
    """Lay the cells out with UMAP, or take the user's embedding."""
    input:
        cells=rules.preprocess.output.step,
        # Usually nothing, so that the embedding and the velocities are made side by side.
        velocity=lambda wildcards: expand(
            [*VELOCITY, rules.refit_velocities.output.step] if EMBEDDED_WITH_VELOCITY else [],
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
        script=script("embed_with_velocity" if EMBEDDED_WITH_VELOCITY else "embed"),
        settings=settings("seed", "embedding", *(LAYOUT_KEYS if EMBEDDED_WITH_VELOCITY else [])),
    shell:
        "{params.script:q} --steps {input:q} --settings {params.settings:q}"
        " --out {output.step:q} --log {log:q}"
