def geometry_step(name):
    return COHORT / f"steps/geometry/{name}.h5"


FIELD, TRANSITIONS = geometry_step("field"), rules.score_transitions.output.step

# Each analysis: its tables, the further step files that it reads, and the settings that it uses.
ANALYSES = {
    "field": (["field"], [], ["geometry.smoothing"]),
    "fixed_points": (["fixed_points"], [FIELD], ["seed", "geometry.resamples"]),
    "curvature": (["curvature", "curvature_cells", "steering_genes"], [FIELD], ["seed"]),
    "paths": (
        ["paths", "path_points", "path_genes"],
        [FIELD, TRANSITIONS],
        ["geometry.paths", "figures.genes"],
    ),
    "gene_gradients": (["gene_gradients"], [FIELD, geometry_step("paths")], ["seed"]),
    "pseudotime": (["pseudotime", "pseudotime_cells"], [FIELD], []),
    "fates": (
        ["fates", "fate_cells"],
        [FIELD, TRANSITIONS, geometry_step("fixed_points"), geometry_step("pseudotime")],
        ["geometry.fates"],
    ),
}
if EMBEDDED_WITH_VELOCITY:
    ANALYSES["embedding"] = (["embedding"], [], [])
if GEOMETRY["new_cells"]:
    ANALYSES["placement"] = (["placement"], [], ["geometry.new_cells"])

for analysis, (names, further, keys) in ANALYSES.items():

    rule:
        name:
            f"geometry_{analysis}"
        input:
            steps=[*rules.weigh_evidence.input, rules.project_velocities.output.step],
            evidence=rules.weigh_evidence.output.step,
            further=further,
            # Named only so that a change to the user's file reruns the job.
            watched=[Path(GEOMETRY["new_cells"]).expanduser()] if analysis == "placement" else [],
        output:
            step=geometry_step(analysis),
            tables=[COHORT / f"geometry/{name}.tsv" for name in names],
            figures=multiext(str(COHORT / f"geometry/{analysis}"), ".png", ".pdf"),
            section=COHORT / f"geometry/{analysis}.json",
        log:
            COHORT / f"logs/geometry_{analysis}.log",
        conda:
            "../../envs/cellrank.yaml" if analysis == "fates" else "../../envs/figures.yaml"
        threads: 1
        resources:
            mem_mb=scaled(1500, 0.5),
            runtime=scaled(10, 0.01),
        params:
            script=script("analyse_geometry"),
            analysis=analysis,
            settings=settings("figures.dpi", *keys),
        shell:
            "{params.script:q} --analysis {params.analysis}"
            " --steps {input.steps:q} {input.evidence:q} {input.further:q}"
            " --settings {params.settings:q} --out {output.step:q} --tables {output.tables:q}"
            " --figures {output.figures:q} --section {output.section:q} --log {log:q}"


def geometry_sections(wildcards):
    """The descriptions of the analyses that were run before, or that this run asks for."""
    targets = workflow.dag_settings.targets if workflow.dag_settings else []
    asked = {Path(target).resolve() for target in targets}
    wanted = set()
    # Backwards, because an analysis that is wanted brings in the earlier ones that it reads.
    for name, (_, further, _) in reversed(ANALYSES.items()):
        outputs = expand(getattr(rules, f"geometry_{name}").output, cohort=wildcards.cohort)
        paths = [Path(output).resolve() for output in outputs]
        if "geometry" in targets or name in wanted or asked & set(paths) or paths[-1].exists():
            wanted |= {name, *(other for other in ANALYSES if geometry_step(other) in further)}
    folder = RUN.outdir / "cohorts" / wildcards.cohort / "geometry"
    return [folder / f"{name}.json" for name in ANALYSES if name in wanted]


rule geometry:
    """The default results, and every geometry analysis."""
    input:
        lambda wildcards: rules.all.input,
        every_cohort([str(COHORT / f"geometry/{name}.json") for name in ANALYSES]),
    localrule: True
