$schema: https://json-schema.org/draft/2020-12/schema
description: Settings of FlowMap Pipeline. The defaults are in config/config.yaml.
type: object
additionalProperties: false
properties:
  samples:
    type: [string, "null"]
    minLength: 1
    description: Give the path of the sample sheet, or null for the toy cohort.
  outdir:
    type: string
    minLength: 1
    description: Give the folder for the results.
  seed:
    type: integer
    minimum: 0
    maximum: 1000000000
    description: Give a whole number from 0 to 1000000000.

  input:
    type: object
    additionalProperties: false
    properties:
      labels: &name
        type: [string, "null"]
        description: Give a name from your AnnData files or metadata tables, or null.
      embedding: *name
      representation: *name
      velocity: *name
      doublets: *name
      ambiguous:
        enum: [auto, spliced, unspliced, drop]

  cells:
    type: object
    additionalProperties: false
    properties:
      min_counts: &floor
        type: [number, "null"]
        minimum: 0
        description: Give a number that is 0 or more, or null to set it from each sample.
      min_genes: *floor
      max_mito_share:
        type: [number, "null"]
        minimum: 0
        maximum: 1
        description: Give a share from 0 to 1 (0.2 is 20%), or null to set it from each sample.
      detect_doublets:
        type: boolean
      keep_labels: &names
        type: array
        items:
          type: string
          description: Give each name as text, in quotes if YAML would read it as something else.

  genes:
    type: object
    additionalProperties: false
    properties:
      min_shared_counts:
        type: integer
        minimum: 1
      n_variable:
        type: [integer, "null"]
        minimum: 10
        maximum: 10000
        description: Give a whole number from 10 to 10000, or null.
      keep: *names
      exclude: *names

  graph:
    type: object
    additionalProperties: false
    properties:
      n_pcs:
        type: integer
        minimum: 3
        maximum: 200
      n_neighbors:
        type: integer
        minimum: 5
        maximum: 200
      leiden_resolution:
        type: number
        exclusiveMinimum: 0

  embedding:
    type: object
    additionalProperties: false
    properties:
      dimensions:
        enum: [1, 2, 3]
      min_dist:
        type: number
        minimum: 0
        maximum: 1

  velocity:
    type: object
    additionalProperties: false
    properties:
      mode:
        enum: [deterministic, stochastic, dynamical]
      min_r2:
        type: number
        exclusiveMaximum: 1
      refit:
        type: boolean
      jobs:
        type: integer
        minimum: 1
        maximum: 500

  spline:
    type: object
    additionalProperties: false
    properties:
      control_points:
        type: integer
        minimum: 5
        maximum: 1000

  transitions:
    type: object
    additionalProperties: false
    properties:
      tau:
        type: number
        exclusiveMinimum: 0
        description: Give a positive number, such as 0.1.
      expected:
        type: array
        items:
          <<: *names
          minItems: 2
          maxItems: 2
          description: Give each transition as a pair of labels, [source, target].

  figures:
    type: object
    additionalProperties: false
    properties:
      dpi:
        type: integer
        minimum: 50
        maximum: 600
      genes:
        <<: *names
        maxItems: 24
      fade_unsupported:
        type: boolean

  geometry:
    type: object
    additionalProperties: false
    properties:
      smoothing:
        type: number
        exclusiveMinimum: 0
        description: Give a positive number, such as 0.0001.
      resamples:
        type: integer
        minimum: 1
        maximum: 1000
      paths:
        type: array
        items:
          <<: *names
          minItems: 2
          maxItems: 2
          uniqueItems: true
          description: Give each path as two different labels or cell names, [source, target].
      fates: *names
      new_cells:
        type: [string, "null"]
        minLength: 1
        description: Give the path of an .h5ad file, or null.
      velocity_embedding:
        type: boolean
      velocity_weight: &weight
        type: number
        minimum: 0
      refine:
        type: boolean
      refine_weight: *weight
