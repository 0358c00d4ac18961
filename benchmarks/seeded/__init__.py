"""Builds the networks that have seeded weights. Only an export imports these modules."""
