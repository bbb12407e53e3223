title: Do the tests hold their level under each true link?
aim: >-
  To find the level and the power of C2, of WLSMV's test, and of the tests of scalar invariance, when
  the errors follow each link, and the analyst takes either that link or probit.
claims: null
replications: 400
replications_per_job: 400
populations: [config/populations/invariant.txt, config/populations/biased.txt]
categories: [4]
distributions: [1]
sample_sizes: [1000]
true_links: [probit, logit, loglog, cloglog]
fitted_models: [generating, scalar]
models:
  scalar: {group_equal: [loadings, thresholds, intercepts]}
estimators: [aq, matched, dwls]
methods:
  matched: {estimator: aq, link: generating}
links: [probit]
quadrature: [auto]
measures: [c2]
output: results/invariance
