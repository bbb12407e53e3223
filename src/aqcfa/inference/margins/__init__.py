"""Judge a full-information fit by its one-way and two-way margins."""
