from flowmap_core.plan.geometry import analyses, sections

ANALYSES = analyses(GEOMETRY)

geometry_sections = lambda wildcards: sections(
    ANALYSES,
    RUN.outdir / "cohorts" / wildcards.cohort,
    workflow.dag_settings.targets if workflow.dag_settings else [],
)

for name, analysis in ANALYSES.items():

    rule:
        name:
            f"geometry_{name}"
        input:
            steps=[*rules.project_velocities.input, rules.project_velocities.output.step],
            earlier=[ANALYSES[other].outputs(COHORT)["step"] for other in analysis.reads],
            transitions=rules.score_transitions.output.step if analysis.reads_transitions else [],
            # Named only so that a change to the user's file reruns the job.
            watched=[Path(GEOMETRY["new_cells"]).expanduser()] if name == "placement" else [],
        output:
            **analysis.outputs(COHORT),
        log:
            COHORT / f"logs/geometry_{name}.log",
        conda:
            "../../envs/cellrank.yaml" if name == "fates" else "../../envs/figures.yaml"
        threads: 1
        resources:
            mem_mb=scaled(1500, 0.5),
            runtime=scaled(10, 0.01),
        params:
            script=script("analyse_geometry"),
            analysis=name,
            settings=settings("figures.dpi", *analysis.settings),
        shell:
            "{params.script:q} --analysis {params.analysis}"
            " --steps {input.steps:q} {input.earlier:q} {input.transitions:q}"
            " --settings {params.settings:q} --out {output.step:q} --tables {output.tables:q}"
            " --figures {output.figures:q} --section {output.section:q} --log {log:q}"


rule geometry:
    """The default results, and every geometry analysis."""
    input:
        lambda wildcards: rules.all.input,
        every_cohort([str(each.outputs(COHORT)["section"]) for each in ANALYSES.values()]),
    localrule: True
