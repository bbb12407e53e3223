title: Adaptive quadrature against its rivals
aim: >-
  To compare adaptive quadrature with plain Gauss-Hermite quadrature, with least squares on
  polychoric correlations, and with normal-theory ML on the answers' codes, in the paper's conditions.
claims: null
estimators: [aq, gh, dwls, uls, ml]
links: [probit]
output: results/rivals
