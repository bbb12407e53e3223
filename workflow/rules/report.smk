from aqcfa.study.storage.summaries import report_record


rule report:
    input:
        asked_for,
    output:
        report_record(OUT, study.claims),
    log:
        OUT / f"logs/report.{SOFTWARE}.log",
    localrule: True
    params:
        claims=study.claims,
    resources:
        mem_mb=needs.report_mb(FITS),
    message:
        "Writing the report"
    run:
        job(log, threads, resources).run("report.py", input, output, folder=OUT, **params)


rule empirical:
    input:
        rules.pisa_tables.output,
        rules.report.output,
