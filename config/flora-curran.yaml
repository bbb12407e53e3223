# Their whole design also has one factor, N of 100 and 500, and the shapes [0.75, 1.75],
# [0.75, 3.75] and [1.25, 1.75]. The independent generator is our addition.
title: Flora and Curran (2004), with a second generator
aim: >-
  To repeat part of Flora and Curran's comparison of WLS and robust WLS when the latent responses
  are not normal, and to see whether its result depends on how those responses are made.
claims: null
replications: 2000
replications_per_job: 1000
factors: [2]
items_per_factor: {2: [[5, 5], [10, 10]]}
loadings: [0.7]
correlations: [0.3]
categories: [2, 5]
distributions: [symmetric]
answer_probabilities: {symmetric: {2: [0.5, 0.5], 5: [0.05, 0.21, 0.48, 0.21, 0.05]}}
latent_shapes: [[0, 0], [1.25, 3.75]]
generators: [vale_maurelli, independent]
sample_sizes: [200, 1000]
estimators: [dwls, wls]
output: results/flora-curran
