"""What an op means: its schema, inference, decomposition, error bound and samples."""
