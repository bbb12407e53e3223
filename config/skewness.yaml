title: Where does probit stop winning?
aim: >-
  To follow the four links along a gradient of skewness in the answers, made by shifting the
  thresholds, and along another in the latent trait, which every link takes to be normal.
claims: null
factors: [2]
correlations: [0.4]
categories: [5]
distributions: [0, 1, 2, 3, 4]
trait_skewness: [0, 0.5, 1, 1.5, 2, 3]
sample_sizes: [200, 1000]
quadrature: [8]
output: results/skewness
