"""Hand a result to other programs: as a file, or as environment variables."""
