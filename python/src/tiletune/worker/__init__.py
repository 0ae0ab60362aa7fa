"""The Python processes that the daemon starts: one for the kernels' rules, and the workers."""
