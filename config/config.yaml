# The defaults, which `make settings` writes from flowmap_pipeline/settings/model.py.
# Your own file (--configfile) needs only the keys that you change.

samples: null # the sample sheet, or one file or folder of counts; null runs the simulated toy cohort
outdir: results
seed: 0

# What to take from your own AnnData files or metadata tables.
input:
  labels: null # column of cell labels; null looks for the usual names
  embedding: null # a 2-D or 3-D embedding to use in place of a new UMAP
  representation: null # integrated coordinates (Harmony, scVI) to find neighbours in
  velocity: null # a layer of velocities to use in place of scVelo's
  doublets: null # column that marks doublets; null looks for the usual names
  ambiguous: auto # where ambiguous reads go: auto, spliced, unspliced or drop
  sample: null # column that splits a merged file; false pools its cells
  condition: null # column of conditions; false ignores the cells' own
  donor: null # column of donors; false ignores the cells' own
  time: null # column of times of sampling; false ignores the cells' own
  batch: null # column of batches to correct for; never looked for
  only_listed: false # analyse only the cells that the metadata tables list
  spliced: null # the layer of spliced counts, or X
  unspliced: null # the layer of unspliced counts
  suspension: null # cell or nucleus, for samples whose row does not say
  annotation: null # the GTF file, for samples that are Cell Ranger's output

# A null threshold is set from each sample's own cells.
cells:
  min_counts: null
  min_genes: null
  max_mito_share: null
  detect_doublets: false
  keep_labels: [] # analyse only the cells with these labels

genes:
  min_shared_counts: 20
  n_variable: null # null is 2000, or fewer above 500,000 cells
  keep: [] # symbols or ids that skip the gene filters
  exclude: []
  exclude_cell_cycle: false # leave out the S and G2/M marker genes

graph:
  n_pcs: 30
  n_neighbors: 30
  leiden_resolution: 0.5

embedding:
  dimensions: 2
  min_dist: 0.5

velocity:
  mode: stochastic # deterministic, stochastic, dynamical
  min_r2: 0.01
  refit: true # draw the flow refitted to the lag in the counts; false draws scVelo's own
  jobs: 8 # gene blocks that the dynamical model is spread over

spline:
  control_points: 150

transitions:
  tau: 0.1
  expected: [] # [source, target] label pairs to score; they never affect the fit

comparison:
  reference: null # the condition that the others are compared with; null compares every pair
  covariates: [] # columns of the sheet to adjust for, such as sex

figures:
  dpi: 150
  genes: [] # phase portraits to draw besides those of the top genes
  fade_unsupported: true

# The optional analyses that the target geometry runs. docs/geometry.md explains each key.
geometry:
  smoothing: 0.0001 # of the continuous field
  resamples: 20 # refits that test each fixed point
  paths: [] # [source, target] pairs of labels or cell names; empty leads to the fates
  fates: [] # labels of the terminal clusters; empty takes those in which the flow ends
  new_cells: null # an .h5ad file of cells to place on each cohort's spline
  velocity_embedding: false # the embedding is then no evidence for the velocities
  velocity_weight: 1.0
  refine: false # nor is a refined one
  refine_weight: 1.0

# The repeats that the target robustness makes. docs/robustness.md explains them.
robustness:
  models: [deterministic, stochastic, dynamical] # scVelo's models to try; dynamical takes most of the time
  seeds: 3 # repeats with another seed and 80% of the cells
