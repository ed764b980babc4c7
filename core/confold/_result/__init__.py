"""Hold the folded result, and answer questions about it."""
