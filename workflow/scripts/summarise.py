"""Measure the methods' performance in one condition."""

from aqcfa.study.performance.summary import summarise_condition


def main(inputs, outputs, data, settings):
    summarise_condition(data, *inputs, settings, *outputs)
