"""Name, filter and fold leaves. Everything here is pure: no I/O."""
