"""The path of an ATen call: recorded once for each signature, and replayed after that."""
