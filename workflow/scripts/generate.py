"""Simulate a block of one condition's data sets."""

from aqcfa.study.simulation.generation import generate_block


def main(inputs, outputs, series, replace):
    generate_block(series, *outputs, replace)
