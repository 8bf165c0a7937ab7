"""MaxText. XLA compiles the whole step, which is launched as one program."""

from sixnd.job.framework import Capabilities, Framework, Release

MAXTEXT = Framework(
    name="maxtext",
    title="MaxText",
    capabilities=Capabilities(
        replicates_kv_heads=True,
        degrees=("tp", "cp", "ep"),
        on_request=("pp", "vp", "etp"),
        zero_stages=(3, 1, 0),
    ),
    releases=(
        Release(
            "MaxText",
            2023.85,
            "AI-Hypercomputer/maxtext, whose settings have held since its TPU v5e runs",
            {
                "attention": "flash",
                "compile": True,
                "tp_overlap": True,
                "cuda_graphs": True,
                "grad_bytes": 2,
                "loss_kernel": "fused",
                "flash2": True,
                "vendor_attention": True,
                "torch_casts": True,
                "recomputes_matmuls": True,
            },
        ),
    ),
)
