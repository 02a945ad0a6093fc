"""Moving data: allocation, DLPack, literals and transfers."""
