"""Time confold beside its peers. Run `python3 scripts/dev.py bench`."""
