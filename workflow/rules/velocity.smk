rule estimate_velocity:
    """Smooth the counts over neighbours, and fit scVelo's steady-state model."""
    input:
        cells=rules.preprocess.output.step,
    output:
        step=COHORT / "steps/velocity.h5",
    log:
        COHORT / "logs/estimate_velocity.log",
    conda:
        "../../envs/scanpy.yaml"
    threads: max(THREADS - 1, 1)  # leaves a core for the embedding
    resources:
        mem_mb=scaled(1500, 3),
        runtime=scaled(10, 0.01),
    params:
        script=script("estimate_velocity"),
        settings=settings("estimate_velocity"),
    shell:
        "{params.script:q} --steps {input:q} --settings {params.settings:q}"
        " --out {output.step:q} --threads {threads} --log {log:q}"


rule fit_dynamics:
    """Fit scVelo's dynamical model to one block of genes."""
    input:
        cells=rules.preprocess.output.step,
        moments=rules.estimate_velocity.output.step,
    output:
        step=COHORT / "steps/dynamics/{block}.h5",
    log:
        COHORT / "logs/fit_dynamics_{block}.log",
    conda:
        "../../envs/scanpy.yaml"
    threads: 1
    resources:
        mem_mb=scaled(1000, 5),
        runtime=scaled(60, 0.02),
    params:
        script=script("fit_dynamics"),
        settings=settings("fit_dynamics"),
    shell:
        "{params.script:q} --steps {input:q} --settings {params.settings:q}"
        " --out {output.step:q} --block {wildcards.block} --log {log:q}"


rule gather_dynamics:
    """Join the dynamical model's blocks of genes."""
    input:
        steps=rules.fit_dynamics.input,
        fits=expand(
            rules.fit_dynamics.output.step,
            block=range(RUN.settings.velocity.jobs),
            allow_missing=True,
        ),
    output:
        step=COHORT / "steps/dynamics.h5",
    log:
        COHORT / "logs/gather_dynamics.log",
    conda:
        "../../envs/scanpy.yaml"
    threads: 1
    resources:
        mem_mb=scaled(1000, 3),
        runtime=scaled(10, 0.01),
    params:
        script=script("gather_dynamics"),
        settings=settings("gather_dynamics"),
    shell:
        "{params.script:q} --steps {input:q} --settings {params.settings:q}"
        " --out {output.step:q} --log {log:q}"


# The step files that hold the velocities which the rest of the workflow uses.
VELOCITY = [rules.estimate_velocity.output.step]
if "gather_dynamics" in USED:
    VELOCITY.append(rules.gather_dynamics.output.step)


rule refit_velocities:
    """Refit the flow to the lag in the counts, and say which cluster leads to which."""
    input:
        cells=rules.preprocess.output.step,
        velocity=VELOCITY,
    output:
        step=COHORT / "steps/refit.h5",
        tables=tables("refit_velocities"),
    log:
        COHORT / "logs/refit_velocities.log",
    conda:
        "../../envs/core.yaml"
    threads: max(THREADS - 1, 1)
    resources:
        mem_mb=scaled(1500, 0.6),
        runtime=scaled(10, 0.01),
    params:
        script=script("refit_velocities"),
        settings=settings("refit_velocities"),
    shell:
        "{params.script:q} --steps {input:q} --settings {params.settings:q}"
        " --out {output.step:q} --tables {output.tables:q} --log {log:q}"
