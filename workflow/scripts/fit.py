"""Fit a block of one condition's data sets by one method."""

from aqcfa.study.simulation.fitting import fit_block


def main(inputs, outputs, series, replace):
    fit_block(series, *outputs, replace)
