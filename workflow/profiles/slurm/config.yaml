# Nothing here belongs to one site. docs/clusters.md shows how to add an account or a partition.
executor: slurm
jobs: 100
cores: 8 # the most for one job, or for the members of a group that run side by side
retries: 2 # the rules ask for more memory and time with each attempt
keep-going: true
rerun-incomplete: true
latency-wait: 60

# Otherwise the job's command passes through one more shell, which expands any $ in it.
slurm-pass-command-as-script: true

# Without source-cache, which is in the home folder: nodes may be unable to write there.
shared-fs-usage:
  - input-output
  - persistence
  - software-deployment
  - sources
  - storage-local-copies

# Each group is one SLURM job for each cohort, so a failure never touches another cohort.
groups:
  - simulate_toy=prepare
  - import_sample=prepare
  - preprocess=prepare
  - fit_spline=flow
  - project_velocities=flow
  - score_transitions=flow
  - compare_conditions=flow
  - assemble=flow
  - draw_flow=flow
  - draw_genes=flow
  - draw_scores=flow
  - geometry_field=flow
  - geometry_fixed_points=flow
  - geometry_curvature=flow
  - geometry_paths=flow
  - geometry_gene_gradients=flow
  - geometry_pseudotime=flow
  - geometry_fates=flow
  - geometry_embedding=flow
  - geometry_placement=flow
  - check_robustness=flow
  - write_report=flow
