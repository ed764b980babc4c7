"""Fuzz the parsers with atheris. Run `python3 scripts/dev.py fuzz`."""
