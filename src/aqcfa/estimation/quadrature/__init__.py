"""Full-information maximum likelihood: aq and gh."""
