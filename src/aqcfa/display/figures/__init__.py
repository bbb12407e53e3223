"""Figures. matplotlib is slow to import, so import these late."""
