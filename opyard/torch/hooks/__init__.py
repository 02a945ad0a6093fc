"""What PyTorch asks of a device besides kernels."""
