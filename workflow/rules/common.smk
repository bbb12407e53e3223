from functools import cache, partial

from aqcfa.study.pisa.design import TABLES as PISA_TABLES
from aqcfa.study.pisa.stored import PisaFiles, table_path
from aqcfa.study.storage.publishing import check_unoccupied
from aqcfa.study.running.resumption import Resumption
from aqcfa.study.running.workers import Job
from aqcfa.study.storage.summaries import report_files

job = partial(Job, Path(workflow.basedir, "workflow/scripts"), OUT)


def forced_rules():
    asked = workflow.dag_settings
    return {rule.name for rule in workflow.rules} if asked.forceall else set(asked.forcerun)


# These two look at the folder when a target first needs them, so neither part holds up the other.
@cache
def resumption():
    found = Resumption(study, forced_rules())
    if workflow.is_main_process:
        with stopping_on_error():
            found.check()
    return found


@cache
def pisa_files():
    redo = not forced_rules().isdisjoint(["pisa_draw", "pisa_whole"])
    with stopping_on_error():
        tables = {Path(rules.pisa_tables.output[0]): [table_path(OUT, n) for n in PISA_TABLES]}
        check_unoccupied(OUT, tables | report_files(OUT, study.claims))
        return PisaFiles.planned(
            OUT, study.pisa_fit_settings, study.config.pisa_draws, study.config.replace, redo
        )


def begin_blocks():
    dag = workflow.dag
    blocks = [job for job in dag.needrun_jobs() if job.rule.name in ("generate", "fit")]
    if blocks or resumption.cache_info().currsize:
        with stopping_on_error():
            resumption().begin((Path(job.output[0]), dag.reason(job).forced) for job in blocks)


def asked_for(wildcards):
    """The report shows whatever the folder holds, so neither part has to start the other."""
    targets = set(workflow.dag_settings.targets)
    simulation = [] if targets == {"empirical"} else rules.tables.output
    return [*simulation, *(rules.pisa_tables.output if "empirical" in targets else [])]


def closing():
    return closing_message(study, workflow.dag_settings.targets, sys.argv[1:])
