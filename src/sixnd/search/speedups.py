"""When a job fits: the changes that would make it faster and leave its training as it is."""

from collections.abc import Iterator

from sixnd.search.trials import Changes, Setup, Suggestion

WORTH_CHANGING = 1.05  # about the error of a predicted speed


def speedups(setup: Setup) -> tuple[Suggestion, ...]:
    """Those that a search confirms, the largest gain first. The global batch stays."""
    now = setup.tried({})
    if now is None:
        return ()
    found = {each.message: each for each in filter(None, map(setup.tried, _changes(setup)))}
    least = WORTH_CHANGING * now.tokens_per_s_per_gpu
    faster = (each for each in found.values() if each.changes and each.tokens_per_s_per_gpu > least)
    return tuple(sorted(faster, key=lambda each: -each.tokens_per_s_per_gpu))


def _changes(setup: Setup) -> Iterator[Changes]:
    job, software = setup.job, setup.job.software
    yield from ({name: None} for name in setup.pinned)
    yield dict.fromkeys(setup.pinned)
    if software.attention == "unfused":
        yield {"attention": "flash"}
    if not (software.fused_layers or software.compile):
        chunks = job.is_fine_tune and software.loss_kernel != "chunked"
        yield {"fused_layers": True} | ({"loss_kernel": "chunked"} if chunks else {})
    if not software.packed and job.example_len < job.seq_len and not setup.batch.exact:
        yield {"packed": True}
    for offload in ("activation_offload", "optimizer_offload", "param_offload"):
        if getattr(software, offload):
            yield {offload: False}
