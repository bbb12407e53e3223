from aqcfa.study.pisa.stored import answers_path, pisa_record

FITTED = f"fits.{digest(study.pisa_fit_settings)}.csv"


# OECD's zip is no declared output, so that not even a forced run downloads it twice.
rule pisa_answers:
    input:
        study.config.pisa_file or [],
    output:
        answers_path(OUT, digest(study.pisa_source)),
    log:
        OUT / f"logs/pisa/answers.{SOFTWARE}.log",
    localrule: True
    params:
        file=study.config.pisa_file,
        url=study.config.pisa_url,
    message:
        "Reading the PISA answers"
    run:
        job(log, threads, resources).run("pisa_answers.py", input, output, folder=OUT, **params)


rule pisa_draw:
    input:
        answers=rules.pisa_answers.output[0],
        kernels=ancient(rules.compile.output[0]),
    output:
        OUT / "pisa/draw-{draw}" / FITTED,
    log:
        OUT / "logs/pisa/draw-{draw}" / f"fit.{SOFTWARE}.log",
    params:
        **study.pisa_fit_settings,
    resources:
        mem_mb=needs.BASE_MB,
        runtime=2,
    message:
        "Fitting the PISA samples of draw {wildcards.draw}"
    run:
        job(log, threads, resources).run(
            "pisa_draw.py", input, output, draw=int(wildcards.draw), **params
        )


rule pisa_whole:
    input:
        answers=rules.pisa_answers.output[0],
        kernels=ancient(rules.compile.output[0]),
    output:
        OUT / "pisa/whole-f{factors}_c{categories}_{link}" / FITTED,
    log:
        OUT / "logs/pisa/whole-f{factors}_c{categories}_{link}" / f"fit.{SOFTWARE}.log",
    params:
        cell=lambda wildcards: (int(wildcards.factors), int(wildcards.categories), wildcards.link),
        **study.pisa_fit_settings,
    resources:
        mem_mb=needs.BASE_MB,
        runtime=10,
    message:
        "Fitting all complete PISA rows: {wildcards}"
    run:
        job(log, threads, resources).run("pisa_whole.py", input, output, **params)


rule pisa_tables:
    input:
        answers=rules.pisa_answers.output[0],
        fits=lambda wildcards: [*pisa_files().draws, *pisa_files().whole],
    output:
        pisa_record(OUT, study.pisa_table_settings),
    log:
        OUT / f"logs/pisa/tables.{SOFTWARE}.log",
    params:
        files=lambda wildcards: pisa_files(),
        settings=study.pisa_table_settings,
    localrule: True
    message:
        "Writing the PISA tables"
    run:
        job(log, threads, resources).run("pisa_tables.py", input, output, folder=OUT, **params)
