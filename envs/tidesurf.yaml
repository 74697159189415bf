channels:
  - conda-forge
dependencies:
  - python=3.12
  - anndata=0.13.4
  - h5py=3.16.0
  - numpy=2.3.5
  - pandas=2.3.3
  - pydantic=2.14.1
  - scipy=1.16.3
  - threadpoolctl=3.7.0
  - pip
  - pip:
      - polars==2.2.0
      - pysam==0.24.1
      - tidesurf==0.4.0
