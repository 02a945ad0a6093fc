"""A small language of vectors over llvmlite, with the compiler and the threads that run it.

Python code that uses it runs once, at compile time, and leaves instructions behind: a Python `if`
chooses what to compile, while `if_then` and `for_range` branch and loop in the compiled code.
"""
