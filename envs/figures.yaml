channels:
  - conda-forge
dependencies:
  - python=3.12
  - anndata=0.13.4
  - h5py=3.16.0
  - hdf5plugin=6.0.0
  - numba=0.68.0
  - numpy=2.3.5
  - pandas=2.3.3
  - pydantic=2.14.1
  - scipy=1.16.3
  - threadpoolctl=3.7.0
  - bokeh=3.10.0
  - jinja2=3.1.6
  - matplotlib-base=3.11.2
