name: ctlib
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pytorch-cpu>=2.6  # pytorch-gpu on a machine with a CUDA card
  - beautifulsoup4>=4.13
  - filelock>=3.13
  - ipykernel>=6.29
  - ipywidgets>=8.1
  - joblib>=1.3
  - matplotlib-base>=3.9
  - numpy>=1.26
  - pandas>=2.2
  - papermill>=2.6
  - pillow>=11.3
  - platformdirs>=4
  - pooch>=1.8
  - pydantic>=2.8
  - scikit-learn>=1.4
  - scipy>=1.11
  - seaborn-base>=0.13
  - submitit>=1.5.2
  - tqdm>=4.66
  - typer>=0.12
  - jupyter-book>=1.0.4,<2
  - jupyterlab>=4.2
  - jupytext>=1.16
  - pip
  - pip:
      - --editable .[geomloss]
