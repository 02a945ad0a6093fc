"""Tensors whose bytes are an opyard array, and copies between them and the host."""
