rule check_robustness:
    """Repeat a cohort's analysis with other models, neighbours, genes and seeds."""
    input:
        steps=[*rules.project_velocities.input, rules.project_velocities.output.step],
        counts=rules.preprocess.input.counts,
    output:
        **files(STAGES["check_robustness"], COHORT),
    log:
        COHORT / "logs/check_robustness.log",
    conda:
        "../../envs/scanpy.yaml"
    threads: THREADS
    resources:
        mem_mb=scaled(3000, 5),
        runtime=scaled(120, 0.1),
    params:
        script=script("check_robustness"),
        rows=lambda wildcards: RUN.rows(wildcards.cohort),
        settings=settings("check_robustness"),
    shell:
        "{params.script:q} --steps {input.steps:q} --counts {input.counts:q} --rows {params.rows:q}"
        " --settings {params.settings:q} --out {output.step:q} --tables {output.tables:q}"
        " --figures {output.figures:q} --section {output.section:q} --threads {threads}"
        " --log {log:q}"


rule robustness:
    """The default results, and where they hold under other choices."""
    input:
        lambda wildcards: rules.all.input,
        lambda wildcards: every_cohort(OPTIONAL.ask("robustness", COHORT)),
    localrule: True
