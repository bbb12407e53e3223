FITS = study.fits_per_replication * study.config.replications
FITS_PER_CONDITION = max(map(len, study.methods.values())) * study.config.replications


rule collect:
    input:
        lambda wildcards: resumption().manifests(*study.fit_series(wildcards.condition)),
    output:
        fits=summaries.collected("{condition}", "fits"),
        estimates=summaries.collected("{condition}", "estimates"),
    log:
        OUT / "logs/{condition}" / f"collect.{SOFTWARE}.log",
    params:
        methods=lambda wildcards: study.fit_series(wildcards.condition),
        replications=lambda wildcards: range(1, study.config.replications + 1),
        settings=summaries.condition_settings,
    resources:
        mem_mb=lambda wildcards: needs.collect_mb(
            study.conditions[wildcards.condition], FITS_PER_CONDITION
        ),
        runtime=needs.collect_minutes(FITS_PER_CONDITION),
    message:
        "Checking and collecting {wildcards.condition}"
    run:
        job(log, threads, resources).run("collect.py", input, output, **params)


rule summarise:
    input:
        **rules.collect.output,
    output:
        performance=summaries.collected("{condition}", "measures"),
        record=summaries.collected("{condition}", "settings"),
    log:
        OUT / "logs/{condition}" / f"summarise.{SOFTWARE}.log",
    params:
        data=lambda wildcards: study.data(wildcards.condition),
        settings=summaries.condition_settings,
    resources:
        mem_mb=lambda wildcards: needs.summary_mb(
            study.conditions[wildcards.condition], FITS_PER_CONDITION
        ),
        runtime=needs.combine_minutes(FITS_PER_CONDITION),
    message:
        "Summarising {wildcards.condition}"
    run:
        job(log, threads, resources).run("summarise.py", input, output, **params)


rule combine:
    input:
        fits=expand(rules.collect.output.fits, condition=study.conditions),
        estimates=expand(rules.collect.output.estimates, condition=study.conditions),
    output:
        summaries.combined_record,
    log:
        OUT / f"logs/combine.{SOFTWARE}.log",
    params:
        settings=summaries.combined_settings,
    resources:
        mem_mb=max(needs.collect_mb(c, 0) for c in study.conditions.values()),
        runtime=needs.combine_minutes(FITS),
    message:
        "Combining the conditions"
    run:
        job(log, threads, resources).run("combine.py", input, output, folder=OUT, **params)


rule tables:
    input:
        performance=expand(rules.summarise.output.performance, condition=study.conditions),
        combined=rules.combine.output[0],
    output:
        summaries.table_record,
    log:
        OUT / f"logs/tables.{SOFTWARE}.log",
    params:
        settings=summaries.table_settings,
    resources:
        mem_mb=needs.report_mb(FITS),
        runtime=needs.combine_minutes(FITS),
    message:
        "Writing the tables"
    run:
        job(log, threads, resources).run("tables.py", input, output, folder=OUT, **params)
