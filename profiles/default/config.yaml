# Snakemake reads this by itself, beside any --profile; the command line overrides it.

# The jobs are alike, so the default scheduler's solver would only cost time.
scheduler: greedy

# The rules only hand their work to processes that stay. Snakemake would start itself anew for each.
force-use-threads: true

# File names carry a digest of their settings and code. Snakemake's other triggers would only add
# needless reruns, such as of every fit after a reinstall.
rerun-triggers: [mtime]

# A file is renamed into place once it is whole, so one that exists is finished, even if the
# submission around it was cancelled.
keep-incomplete: true
ignore-incomplete: true

# Without `source-cache`, Snakemake writes nothing to the home folder, which may be read-only.
shared-fs-usage: [persistence, input-output, software-deployment, sources, storage-local-copies]
