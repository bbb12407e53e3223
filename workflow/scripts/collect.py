"""Check one condition's fits, and gather them."""

from aqcfa.study.performance.aggregation import collect_condition


def main(inputs, outputs, methods, replications, settings):
    collect_condition(methods, replications, settings, *outputs)
