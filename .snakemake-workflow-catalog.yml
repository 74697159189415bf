usage:
  mandatory-flags:
    desc: >-
      No flag is required. When the workflow is deployed as a module, first pip-install the same
      release of this repository beside Snakemake.
    flags:
  software-stack-deployment:
    conda: true
    singularity: false
    singularity+conda: false
  report: true
