title: How few quadrature points are enough?
aim: >-
  To set grids of 3 and 5 points against the automatic integration where a grid can run, and to
  follow the automatic one alone up to 20 factors.
claims: null
replications: 50
factors: [2, 5, 10, 20]
items_per_factor:
  2: [4, 4]
  5: [4, 4, 4, 4, 4]
  10: [4, 4, 4, 4, 4, 4, 4, 4, 4, 4]
  20: [4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4]
correlations: [0.4]
categories: [5]
distributions: [normal, positive]
sample_sizes: [1000]
links: [probit]
quadrature: [3, 5, auto]
most_nodes: 4096  # grids with two and five factors only
output: results/points
