channels:
  - conda-forge
dependencies:
  - python=3.12
  - anndata=0.12.19  # CellRank 2.2 cannot import 0.13
  - h5py=3.16.0
  - numpy=2.3.5
  - pandas=2.3.3
  - pydantic=2.14.1
  - scipy=1.16.3
  - cellrank=2.2.0
  - matplotlib-base=3.11.2
  - scanpy=1.12.4
