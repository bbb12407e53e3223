rule compile:
    output:
        touch(OUT / f"manifests/kernels.{SOFTWARE}.compiled"),
    log:
        OUT / f"logs/compile.{SOFTWARE}.log",
    priority: 1
    params:
        automatic="auto" in study.config.quadrature,
    resources:
        mem_mb=needs.BASE_MB,
        runtime=5,
    message:
        "Compiling the kernels, unless they are cached"
    run:
        job(log, threads, resources).run("compile.py", input, output, **params)


rule fit:
    input:
        # These only have to come first: their age is no matter.
        data=ancient(
            lambda wildcards: resumption().data_for(
                study.fits(wildcards.condition, wildcards.method), wildcards.block
            )
        ),
        kernels=ancient(rules.compile.output[0]),
    output:
        OUT / "manifests/{condition}/{method}/{block}.{digest}.json",
    log:
        OUT / "logs/{condition}/{method}/{block}.{digest}.log",
    wildcard_constraints:
        method=r"(?!data/)[a-z0-9_]+",
    params:
        series=lambda wildcards: study.fits(wildcards.condition, wildcards.method),
        replace=study.config.replace,
    resources:
        mem_mb=lambda wildcards: needs.block_mb(
            study.conditions[wildcards.condition],
            study.methods[wildcards.condition][wildcards.method],
        ),
        runtime=lambda wildcards: needs.fit_minutes(
            study.conditions[wildcards.condition],
            study.methods[wildcards.condition][wildcards.method],
            len(study.blocks[wildcards.block]),
        ),
    message:
        "Fitting {wildcards.condition} by {wildcards.method}, replications {wildcards.block}"
    run:
        job(log, threads, resources).run("fit.py", input, output, **params)
