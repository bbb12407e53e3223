# From the top of the checkout: conda env create --file environment.yml
name: aqcfa
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - chardet>=7.8
  - jinja2>=3.1
  - llvmlite
  - matplotlib-base>=3.10.7
  - numba>=0.68,<0.69
  - numpy>=2.4.5
  - pandas>=2.3.3
  - pooch>=1.8
  - psutil>=5.9.4
  - pyarrow>=17
  - pydantic>=2.11
  - pyreadstat>=1.3
  - pyyaml>=6.0.3
  - scipy>=1.17
  - tabulate>=0.9
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - typer>=0.26
  - pip
  - pip:
      - clevercsv>=0.8.5
      - python-calamine>=0.12
      - rdata>=1.1
      - snakemake>=9.20,<10
      - snakemake-executor-plugin-slurm>=2.8,<3
      - --editable .
