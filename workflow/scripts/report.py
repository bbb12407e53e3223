"""Write the report of whatever the folder holds."""

from aqcfa.study.report.writing import write_report


def main(inputs, outputs, folder, claims):
    write_report(folder, claims, *outputs)
