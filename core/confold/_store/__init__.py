"""Keep a configuration current: reload it, watch it and write to it."""
