title: Hu and Bentler's (1999) models, on ordinal items
aim: >-
  To see how often the usual cut-offs of RMSEA, CFI, TLI and SRMR reject Hu and Bentler's true and
  misspecified models when the items have five categories, under each estimator.
claims: null
replications: 500
replications_per_job: 500
populations: [config/populations/simple.txt, config/populations/complex.txt]
categories: [5]
distributions: [normal]
sample_sizes: [250, 1000]
fitted_models: [generating, simple_1, simple_2, complex_1, complex_2]
models:
  simple_1: {populations: simple, against: null, add: F1 ~~ 0*F2}
  simple_2: {populations: simple, against: null, add: F1 ~~ 0*F2 + 0*F3}
  complex_1: {populations: complex, against: null, add: F3 =~ 0*y1}
  complex_2: {populations: complex, against: null, add: F3 =~ 0*y1; F2 =~ 0*y4}
estimators: [aq, dwls, ml]
links: [probit]
quadrature: [auto]
measures: [c2]
output: results/hu-bentler
