"""Plan changes, and edit documents so that nothing else in them changes."""
