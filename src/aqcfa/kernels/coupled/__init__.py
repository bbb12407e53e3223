"""One quadrature for each site, coupled by expectation propagation. docs/method.md derives it.

A *site* is a variable x that some items depend on alone: a factor, or the weighted sum of factors
under an item with several loadings. In the layout, each level is a site.
"""
