"""Conversion between every number format and float32 or float64, in vector registers."""
