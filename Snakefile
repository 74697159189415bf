include: "workflow/Snakefile"


# A rule from an included file cannot be the default target.
rule flowmap:
    default_target: True
    input:
        rules.all.input,
