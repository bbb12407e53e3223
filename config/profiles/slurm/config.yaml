# snakemake --profile config/profiles/slurm; docs/cluster.md is the manual.
executor: slurm

# Without these, the cluster's defaults apply.
# default-resources:
#   slurm_account: my-account
#   slurm_partition: my-partition

jobs: 200  # submissions at a time
cores: 1  # per submission, whose jobs therefore run one after another

# One submission simulates and fits two blocks under every method, or summarises 24 conditions.
# It asks for the sum of its jobs' run times, and for the memory of the largest.
groups:
  generate: blocks
  fit: blocks
  collect: conditions
  summarise: conditions
  combine: tables
  tables: tables
  pisa_draw: draws
group-components:
  blocks: 2
  conditions: 24
  draws: 20

# aqcfa asks squeue first whatever this says; without it, the plugin warns against sacct.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
keep-going: true
latency-wait: 60
