# What the notebooks need, beside allocsim itself on PATH.
name: allocsim-notebooks
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pyarrow
  - pandas
  - matplotlib-base
  - ipykernel
  - nbconvert
  - jupyterlab
