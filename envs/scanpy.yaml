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
  - matplotlib-base=3.11.2
  - python-igraph=1.0.0
  - scanpy=1.12.4
  - scikit-image=0.26.0
  - scikit-learn=1.9.1
  - scvelo=0.3.4
  - pip
  - pip:
      - harmonypy==2.1.0
      - scvelo-rs==0.1.3
