rule fit_spline:
    """Fit the spline from the embedding to expression."""
    input:
        cells=rules.preprocess.output.step,
        embedding=rules.embed.output.step,
        velocity=VELOCITY,
    output:
        step=COHORT / "steps/spline.h5",
    log:
        COHORT / "logs/fit_spline.log",
    conda:
        "../../envs/core.yaml"
    threads: Shared(THREADS, LARGE_MB)
    resources:
        mem_mb=scaled(1200, 3),
        runtime=scaled(10, 0.01),
    params:
        script=script("fit_spline"),
        settings=settings("fit_spline"),
    shell:
        "{params.script:q} --steps {input:q} --settings {params.settings:q}"
        " --out {output.step:q} --threads {threads} --log {log:q}"


rule project_velocities:
    """Carry the velocities into the embedding through the spline's Jacobian."""
    input:
        cells=rules.preprocess.output.step,
        embedding=rules.embed.output.step,
        velocity=VELOCITY,
        refit=rules.refit_velocities.output.step,
        spline=rules.fit_spline.output.step,
    output:
        step=COHORT / "steps/projection.h5",
    log:
        COHORT / "logs/project_velocities.log",
    conda:
        "../../envs/core.yaml"
    threads: THREADS
    resources:
        mem_mb=scaled(1500, 4),
        runtime=scaled(10, 0.01),
    params:
        script=script("project_velocities"),
        settings=settings("project_velocities"),
    shell:
        "{params.script:q} --steps {input:q} --settings {params.settings:q}"
        " --out {output.step:q} --threads {threads} --log {log:q}"


rule score_transitions:
    """Rank each cell's neighbours by how well they line up with its velocity."""
    input:
        cells=rules.preprocess.output.step,
        embedding=rules.embed.output.step,
        velocity=VELOCITY,
        projection=rules.project_velocities.output.step,
    output:
        step=COHORT / "steps/transitions.h5",
        tables=tables("score_transitions"),
    log:
        COHORT / "logs/score_transitions.log",
    priority: 2  # the figures are drawn beside it
    conda:
        "../../envs/core.yaml"
    threads: Shared(THREADS, HUGE_MB)
    resources:
        mem_mb=scaled(1500, 4),
        runtime=scaled(10, 0.01),
    params:
        script=script("score_transitions"),
        settings=settings("score_transitions"),
    shell:
        "{params.script:q} --steps {input:q} --settings {params.settings:q}"
        " --out {output.step:q} --tables {output.tables:q} --threads {threads} --log {log:q}"
