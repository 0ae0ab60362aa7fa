"""Users' own kernels: how they are declared, and how a plain call finds its knobs."""
