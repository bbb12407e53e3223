# The paper's study. config/README.md describes every key.
title: A Monte Carlo study of ordinal factor analysis
aim: >-
  To find how often ordinal confirmatory factor analysis converges, how well it recovers loadings
  and factor correlations, whether its standard errors can be trusted, and which link fits best.
claims: config/claims.yaml
seed: 2026
replications: 100

factors: [2, 3]
correlations: [0.4, 0.7]
categories: [3, 5]
distributions: [normal, negative, positive]
sample_sizes: [200, 500, 1000]

# The paper varies none of these.
true_links: [probit]
trait_skewness: [0]
latent_shapes: [[0, 0]]  # skewness and excess kurtosis
shaped: [responses]
generators: [independent]
missing_rates: [0]
missing_mechanisms: [mar]
fitted_models: [generating]
models: {}
scaling: null  # for those models: variance or marker, where the two differ
shared_data: null
populations: []

estimators: [aq]
methods: {}
links: [probit, logit, loglog, cloglog]
quadrature: [5, 8]
most_nodes: null
max_iterations: 200
timeout: 3600  # seconds for one call of a user's function

measures: []  # c2 and scores, which take time
power: null
target_mcse: 0.01

replications_per_job: 100
only: []
output: results
replace: false

# For the target `empirical` only. Without a file, it downloads OECD's.
pisa_file: null
pisa_url: https://webfs.oecd.org/pisa2018/SPSS_STU_QQQ.zip
pisa_draws: 20

# The paper gives ranges only, so these three are our assumptions.
items_per_factor: {2: [10, 8], 3: [7, 6, 5]}
loadings: [0.60, 0.65, 0.70, 0.75]
answer_probabilities:  # `negative` mirrors `positive`
  normal:
    3: [0.25, 0.50, 0.25]
    5: [0.07, 0.24, 0.38, 0.24, 0.07]
  positive:
    3: [0.89, 0.08, 0.03]
    5: [0.845, 0.08, 0.04, 0.022, 0.013]
