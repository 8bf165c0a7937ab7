"""How large a batch can be before it wastes tokens."""

import math

SMALLEST_CRITICAL_BATCH_TOKENS = 2**16  # unsourced floor, for runs under about 40M tokens
EXTRA_TOKENS_AT_CRITICAL = 0.2  # Zhang's definition of the critical batch
OPTIMAL_TOKENS_PER_PARAM = 20  # Hoffmann et al. 2022, arXiv 2203.15556
FEWEST_STEPS = 100  # of a run with the default batch; unsourced


def critical_batch_tokens(tokens: float) -> float:
    """22.91 (D in millions)^0.47 sequences of 512 tokens (Zhang et al. 2024, arXiv 2410.21676)."""
    return max(22.91 * math.pow(tokens / 1e6, 0.47) * 512, SMALLEST_CRITICAL_BATCH_TOKENS)


def default_batch_tokens(params: float, tokens: float) -> int:
    """The largest power of two within the critical batch of a compute-optimal run.

    A batch that grew with the tokens would let a longer run finish sooner, on fewer GPUs.
    """
    most = min(critical_batch_tokens(OPTIMAL_TOKENS_PER_PARAM * params), tokens / FEWEST_STEPS)
    return 1 << max(0, math.floor(math.log2(most)))


def wasted_tokens(tokens: float, batch_tokens: float) -> float:
    """The tokens that a run at the critical batch would not need to reach the same loss.

    The tokens needed grow linearly with the batch (McCandlish et al. 2018, unverified).
    """
    excess = max(batch_tokens / critical_batch_tokens(tokens), 1)
    return tokens * (1 - (1 + EXTRA_TOKENS_AT_CRITICAL) / (1 + EXTRA_TOKENS_AT_CRITICAL * excess))
