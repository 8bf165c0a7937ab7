"""How many GPUs, for how long, at what cost, to train this model?"""

__version__ = "0.1.0"
