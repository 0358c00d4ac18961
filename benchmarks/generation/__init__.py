"""The studies of generating text."""
