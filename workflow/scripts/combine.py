"""Join the conditions' fits, and their estimates."""

from aqcfa.study.performance.aggregation import combine


def main(inputs, outputs, folder, settings):
    half = len(inputs) // 2
    combine(folder, {"fits": inputs[:half], "estimates": inputs[half:]}, settings, *outputs)
