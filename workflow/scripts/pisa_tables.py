"""Check that stored PISA fits recur, and write their tables."""

from aqcfa.study.pisa.reproduction import check_reproduced
from aqcfa.study.pisa.tables import write_empirical_tables


def main(inputs, outputs, folder, files, settings):
    check_reproduced(folder, files, settings)
    write_empirical_tables(folder, files, settings, *outputs)
