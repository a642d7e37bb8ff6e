"""A function's code, rewritten so that the tracer runs its loops and branches.

Each body becomes a closure, which a hook may call once, many times or never::

    for i in range(n):              running = True
        if x[i] < 0:                def body(item):
            break                       nonlocal i, s, running
        s += x[i]                       i = item
                                        def then(): ...      # running = False
                                        def otherwise(): ... # s += x[i]
                                        hooks.branch(0, x[i] < 0, then, otherwise)
                                    hooks.for_each(1, range(n), body, lambda: running)

The variables are then cells, which hooks read and set. ``source`` finds the syntax
tree, ``jumps`` turns jumps into flags, ``liveness`` says which variables matter, and
``statements`` and ``expressions`` write the calls. Nothing here knows of tracing.
"""

OUTPUT_NAMES = frozenset(
    (
        *("print", "warn", "debug", "info", "warning", "error", "critical"),
        *("write", "flush", "update", "set_description", "set_postfix"),
    )
)
"""A statement that calls something of such a name may only write output."""
