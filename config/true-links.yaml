title: Each link as the truth
aim: >-
  To see how often AIC finds the link that generated the data, and what a wrong link costs in the
  loadings, the factor correlation and their intervals.
claims: null
factors: [2]
correlations: [0.4]
true_links: [probit, logit, loglog, cloglog]
quadrature: [8]
output: results/true-links
