from flowmap_pipeline.runner.optional import files

for stage in OPTIONAL.stages:

    rule:
        name:
            stage.name
        input:
            steps=[*rules.project_velocities.input, rules.project_velocities.output.step],
            earlier=[files(each, COHORT)["step"] for each in GEOMETRY if stage.follows(each)],
            transitions=(
                rules.score_transitions.output.step
                if stage.follows(STAGES["score_transitions"])
                else []
            ),
            # Named only so that a change to the user's file reruns the job.
            watched=(
                [Path(RUN.settings.geometry.new_cells).expanduser()]
                if "geometry.new_cells" in stage.settings
                else []
            ),
        output:
            **files(stage, COHORT),
        log:
            COHORT / f"logs/{stage.name}.log",
        conda:
            "../../envs/cellrank.yaml"
            if stage.name == "geometry_fates"
            else "../../envs/figures.yaml"
        threads: 1
        resources:
            mem_mb=scaled(1500, 3),
            runtime=scaled(10, 0.01),
        params:
            script=script("analyse_geometry", stage.name),
            analysis=stage.tables[0],
            settings=settings(stage.name),
        shell:
            "{params.script:q} --analysis {params.analysis}"
            " --steps {input.steps:q} {input.earlier:q} {input.transitions:q}"
            " --settings {params.settings:q} --out {output.step:q} --tables {output.tables:q}"
            " --figures {output.figures:q} --section {output.section:q} --log {log:q}"


rule geometry:
    """The default results, and every geometry analysis."""
    input:
        lambda wildcards: rules.all.input,
        lambda wildcards: every_cohort(OPTIONAL.ask("geometry", COHORT)),
    localrule: True
