"""The executor for the CPU: programs as instructions that need no Python."""
