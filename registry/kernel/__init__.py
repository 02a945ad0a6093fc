"""Implementations: kernels, runtimes, back ends with their table, and plug-ins."""
