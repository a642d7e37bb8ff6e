"""Rules for SciPy and opt_einsum, which only a program that uses them has imported.

So no module here imports them. Each has a table ``RULES`` by the function's name, and
its rules get the function before the arguments.
"""
