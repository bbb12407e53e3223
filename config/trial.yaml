# A small part of the paper's study, to try an installation.
replications: 10
correlations: [0.4]
categories: [3]
distributions: [normal, positive]
sample_sizes: [200]
output: results/trial
