"""opyard's ops beside other libraries and a bare memory loop. Run `python -m benchmarks --help`."""
