"""Fit the PISA samples of one draw."""

from aqcfa.study.pisa.analyses import fit_draw


def main(inputs, outputs, draw, seed, max_iterations, **settings):
    fit_draw(inputs[0], seed, draw, max_iterations, *outputs)
