"""Describe sources, find their backends, and fetch from them side by side."""
