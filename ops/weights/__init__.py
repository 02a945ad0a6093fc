"""Ops that prepare weights for a checkpoint."""

__all__: list[str] = []
