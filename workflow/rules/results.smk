# The steps of the default analysis.
RESULT_STEPS = [
    *rules.project_velocities.input,
    rules.project_velocities.output.step,
    rules.score_transitions.output.step,
    rules.compare_conditions.output.step,
]


rule assemble:
    """Join the step files into flowmap.h5ad, and tabulate its cells and genes."""
    input:
        steps=RESULT_STEPS,
        analyses=lambda wildcards: [each["step"] for each in reported(wildcards)],
    output:
        result=COHORT / "flowmap.h5ad",
        tables=tables("assemble"),
    log:
        COHORT / "logs/assemble.log",
    conda:
        "../../envs/core.yaml"
    threads: Shared(THREADS, HUGE_MB)
    resources:
        mem_mb=scaled(2500, 1.5),
        runtime=scaled(10, 0.01),
    params:
        script=script("assemble"),
    shell:
        "{params.script:q} --steps {input:q} --out {output.result:q} --tables {output.tables:q}"
        " --threads {threads} --log {log:q}"


rule draw_flow:
    """Draw the maps of the flow, and the figures of clusters and conditions."""
    input:
        projected=rules.project_velocities.input,
        projection=rules.project_velocities.output.step,
        comparison=rules.compare_conditions.output.step,
    output:
        figures=directory(COHORT / "steps/flow_figures"),
    log:
        COHORT / "logs/draw_flow.log",
    priority: 1  # before `assemble`, which the remaining jobs can run beside
    conda:
        "../../envs/figures.yaml"
    threads: Shared(THREADS, HUGE_MB)
    resources:
        mem_mb=scaled(2000, 1),
        runtime=scaled(10, 0.001),
    params:
        script=script("draw_flow"),
        settings=settings("draw_flow"),
    shell:
        "{params.script:q} --steps {input:q} --settings {params.settings:q}"
        " --out {output.figures:q} --threads {threads} --log {log:q}"


rule draw_genes:
    """Draw the figures that show single genes."""
    input:
        projected=rules.project_velocities.input,
        projection=rules.project_velocities.output.step,
    output:
        figures=directory(COHORT / "steps/gene_figures"),
    log:
        COHORT / "logs/draw_genes.log",
    priority: 1
    conda:
        "../../envs/figures.yaml"
    threads: Shared(THREADS, HUGE_MB)
    resources:
        mem_mb=scaled(2000, 1),
        runtime=scaled(10, 0.001),
    params:
        script=script("draw_genes"),
        settings=settings("draw_genes"),
    shell:
        "{params.script:q} --steps {input:q} --settings {params.settings:q}"
        " --out {output.figures:q} --threads {threads} --log {log:q}"


DRAWN = [rules.draw_flow.output.figures, rules.draw_genes.output.figures]


rule draw_scores:
    """Draw the figures of the transition scores, into one folder with the earlier figures."""
    input:
        steps=RESULT_STEPS,
        earlier=DRAWN,
    output:
        figures=report(
            directory(COHORT / "figures"),
            patterns=["{figure}.png"],
            caption="../report/figures.rst",
            category="Figures",
            subcategory="{cohort}",
            labels={"figure": "{figure}"},
        ),
    log:
        COHORT / "logs/draw_scores.log",
    conda:
        "../../envs/figures.yaml"
    threads: 1
    resources:
        mem_mb=scaled(1000, 0.6),
        runtime=scaled(10, 0.001),
    params:
        script=script("draw_scores"),
        settings=settings("draw_scores"),
    shell:
        "{params.script:q} --steps {input.steps:q} --earlier {input.earlier:q}"
        " --settings {params.settings:q} --out {output.figures:q} --log {log:q}"
