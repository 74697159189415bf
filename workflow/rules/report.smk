report: "../report/workflow.rst"


rule write_report:
    """Write the cohort's verdict, map, details and methods into one page."""
    input:
        steps=RESULT_STEPS,
        drawn=DRAWN,
        analyses=lambda wildcards: [each["step"] for each in reported(wildcards)],
        images=lambda wildcards: [each["figures"][0] for each in reported(wildcards)],
    output:
        page=report(
            COHORT / "report.html",
            caption="../report/page.rst",
            category="Report",
            labels={"cohort": "{cohort}"},
        ),
    log:
        COHORT / "logs/write_report.log",
    conda:
        "../../envs/figures.yaml"
    threads: 1
    resources:
        mem_mb=scaled(1000, 0.6),
        runtime=scaled(10, 0.001),
    params:
        script=script("write_report"),
        settings=settings("write_report"),
    shell:
        "{params.script:q} --steps {input.steps:q} {input.analyses:q}"
        " --figures {input.drawn:q} {input.images:q} --cohort {wildcards.cohort:q}"
        " --settings {params.settings:q} --out {output.page:q} --log {log:q}"
