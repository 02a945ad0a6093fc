"""The shapes and values that the samples of several families are built from."""
