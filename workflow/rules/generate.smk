rule generate:
    output:
        OUT / "manifests/{condition}/data/{block}.{digest}.json",
    log:
        OUT / "logs/{condition}/data/{block}.{digest}.log",
    params:
        series=lambda wildcards: study.data(wildcards.condition),
        replace=study.config.replace,
    resources:
        mem_mb=lambda wildcards: needs.block_mb(study.conditions[wildcards.condition]),
        runtime=lambda wildcards: needs.generate_minutes(
            study.conditions[wildcards.condition], len(study.blocks[wildcards.block])
        ),
    message:
        "Simulating {wildcards.condition}, replications {wildcards.block}"
    run:
        job(log, threads, resources).run("generate.py", input, output, **params)
