"""Compile the kernels, unless they are cached."""

from aqcfa.estimation.quadrature.fitting import load_kernels


def main(inputs, outputs, automatic):
    load_kernels(coupled=automatic)
