"""Fit all complete PISA rows, in one coding and under one link."""

from aqcfa.study.pisa.analyses import fit_whole


def main(inputs, outputs, cell, max_iterations, **settings):
    fit_whole(inputs[0], *cell, max_iterations, *outputs)
