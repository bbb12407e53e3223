title: How few quadrature points are enough?
aim: >-
  To find the lowest order of adaptive quadrature that converges and leaves the estimates as a high
  order gives them, with two to five factors.
claims: null
factors: [2, 3, 4, 5]
items_per_factor: {4: [5, 5, 4, 4], 5: [4, 4, 4, 3, 3]}
correlations: [0.4]
distributions: [normal, positive]
sample_sizes: [200, 500]
links: [probit]
quadrature: [1, 2, 3, 4, 5, 8, 15]
most_nodes: 4096  # up to 8 points with four factors, and 5 with five
output: results/low-orders
