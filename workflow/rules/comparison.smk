rule compare_conditions:
    """Compare flow, genes and composition between conditions, and flow between replicates."""
    input:
        cells=rules.preprocess.output.step,
        velocity=VELOCITY,
        refit=rules.refit_velocities.output.step,
    output:
        step=COHORT / "steps/comparison.h5",
        tables=tables("compare_conditions"),
    log:
        COHORT / "logs/compare_conditions.log",
    conda:
        "../../envs/core.yaml"
    threads: 1
    resources:
        mem_mb=scaled(1500, 1),
        runtime=scaled(10, 0.01),
    params:
        script=script("compare_conditions"),
        settings=settings("compare_conditions"),
    shell:
        "{params.script:q} --steps {input:q} --settings {params.settings:q}"
        " --out {output.step:q} --tables {output.tables:q} --log {log:q}"
