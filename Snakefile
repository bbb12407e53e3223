"""The Monte Carlo study. config/README.md describes its settings, docs/outputs.md its files."""

import sys
from pathlib import Path

from snakemake.utils import min_version

from aqcfa.study.running import cluster
from aqcfa.study.running import resources as needs
from aqcfa.study.running.closing import closing_message, stopping_on_error, tell
from aqcfa.study.design.config import default_files
from aqcfa.study.design.documents import read_config
from aqcfa.study.running.plan import Study
from aqcfa.study.storage.provenance import digest
from aqcfa.study.running.resumption import withdraw_unfulfilled
from aqcfa.study.running.workers import terminate_workers_on_sigterm
from aqcfa.study.storage.last_run import write_last_run

min_version("9.20")
cluster.install()

if workflow.is_main_process:
    # Snakemake's `configfile` has no limits, and reports a malformed file with a traceback.
    with stopping_on_error():
        given = workflow.config_settings
        read_config([*default_files(), *given.configfiles], given.config_args)

# Under `aqcfa run`, a config in the current folder goes over the defaults.
for path in default_files():

    configfile: path


with stopping_on_error():
    study = Study(config)

OUT, summaries = study.output, study.summaries
# Snakemake deletes whatever has a log's name, so that name is one that nobody else would choose.
SOFTWARE = digest({})


include: "workflow/rules/common.smk"
include: "workflow/rules/generate.smk"
include: "workflow/rules/fit.smk"
include: "workflow/rules/aggregate.smk"
include: "workflow/rules/empirical.smk"
include: "workflow/rules/report.smk"


if workflow.is_main_process:
    # Snakemake calls no hook when there is nothing to do, so the terminal then calls `closing`.
    logger.info(f"The output folder is {OUT}.", extra={"closing": closing})
    records = [rules.combine, rules.tables, rules.pisa_tables, rules.report]
    records = [Path(rule.output[0]) for rule in records]
    records += [summaries.collected(name, "settings") for name in study.wanted]
    with stopping_on_error():
        withdraw_unfulfilled(OUT, records)


# Asking for the manifests too makes Snakemake notice a block that is missing or marked.
rule all:
    default_target: True
    input:
        lambda wildcards: resumption().manifests(*study.series(*study.wanted)),
        expand([*rules.collect.output, *rules.summarise.output], condition=study.wanted),
        [] if study.selected else [rules.combine.output, rules.tables.output, rules.report.output],


onstart:
    begin_blocks()
    with stopping_on_error():
        write_last_run(OUT, summaries.config, study.claims)
    terminate_workers_on_sigterm()
    # Under a rate limit, Snakemake wakes once a second for every job that has ever finished, so its
    # work grows as their square. One machine cannot reach the default limit of 100 jobs a second.
    limit = workflow.scheduler.job_rate_limiter
    if workflow.local_exec and limit and limit.max_jobs >= 100 * limit.timespan:
        workflow.scheduler.job_rate_limiter = None


onsuccess:
    tell(logger, closing())
