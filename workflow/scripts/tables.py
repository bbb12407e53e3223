"""Write the tables of the whole study."""

from aqcfa.study.performance.tables import write_tables


def main(inputs, outputs, folder, settings):
    *performance, combined = inputs
    write_tables(folder, performance, combined, settings, *outputs)
