"""Spell values in each file format, so that its readers read the same values back."""
