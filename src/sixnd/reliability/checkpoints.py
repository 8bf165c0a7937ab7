"""How large a checkpoint is, how long it stops training, and how often to take one."""

from sixnd.formula import Expr, Figure, Worksheet, exp, if_above, larger, smaller, sqrt
from sixnd.scenario.failures import FailureInputs
from sixnd.scenario.fields import UNSOURCED
from sixnd.units import BYTES, GB, SECONDS, unit_of

# Past this many failure intervals nothing ever finishes, and exp() would soon overflow.
MAX_EXPONENT = 50
SHORTEST_INTERVAL_S = 1

_ONE_SERVER_GB_S, _PER_GPU_GB_S, _LARGEST_GB_S = 4, 0.08, 2000
_COPY_S = {"async": 5, "blocking": 5, "in-memory": 1}  # reports range from 1 to 10


def bounded_exp(x: Expr) -> Expr:
    return exp(smaller(x, MAX_EXPONENT))


def checkpoint_bytes(sheet: Worksheet) -> Figure:
    size = sheet["trainable_params"] * sheet["checkpoint_bytes_per_param"]
    return sheet.derive("checkpoint_bytes", size, BYTES, "Checkpoint")


def checkpoint_stall(sheet: Worksheet, inputs: FailureInputs) -> tuple[Figure, Figure | None]:
    """How long a save stops training, and how long it then goes on in the background."""
    if "checkpoint_seconds" in sheet:
        return sheet["checkpoint_seconds"], None
    mode, label = inputs.checkpoint_mode, "Checkpoint stall"
    copy_name = "checkpoint_copy_s" if mode == "blocking" else "checkpoint_seconds"
    copy_label = "Copy to host memory" if mode == "blocking" else label
    copy = sheet.enter(copy_name, _COPY_S[mode], SECONDS, copy_label, "default", UNSOURCED)
    if mode == "in-memory":
        return copy, None
    seconds = sheet["checkpoint_bytes"] / (_storage_gb_s(sheet) * GB)
    write = sheet.derive("checkpoint_write_s", seconds, SECONDS, "Checkpoint write")
    if mode == "async":
        return copy, write
    return sheet.derive("checkpoint_seconds", copy + write, SECONDS, label), None


def young_interval(sheet: Worksheet, mtbf_s: Expr, stall_s: Expr) -> Figure:
    return sheet.derive(
        "young_daly_interval_s",
        larger(sqrt(2 * stall_s * mtbf_s), SHORTEST_INTERVAL_S),
        SECONDS,
        "Young-Daly interval",
        "Young 1974",
    )


def checkpoint_interval(
    sheet: Worksheet, mtbf_s: Expr, stall_s: Expr, background_s: Expr | None
) -> Figure:
    """Training time between saves: the best there is, unless a step or a write takes longer.

    The best is M (1 + W0(-exp(-C/M - 1))), the root of T = M (1 - exp(-(T + C)/M)). One Newton
    step from Daly's series finds it to within 0.02%, and a spreadsheet can follow that.
    """
    young, label = young_interval(sheet, mtbf_s, stall_s), "Checkpoint interval"
    if "checkpoint_interval_seconds" in sheet:
        given = sheet["checkpoint_interval_seconds"]
        return sheet.derive("checkpoint_interval_s", given, SECONDS, label)
    ratio = young / (6 * mtbf_s)
    daly = sheet.derive(
        "daly_interval_s",
        if_above(stall_s, 2 * mtbf_s, mtbf_s, young * (1 + ratio + ratio**2) - stall_s),
        SECONDS,
        "Daly's higher-order interval",
        "Daly 2006, equation 37",
    )
    best = mtbf_s - daly / (bounded_exp((daly + stall_s) / mtbf_s) - 1)
    floors = [sheet["step_seconds"]] if "step_seconds" in sheet else []
    return sheet.derive(
        "checkpoint_interval_s",
        larger(best, *floors, background_s or SHORTEST_INTERVAL_S),
        SECONDS,
        label,
        "a Newton step to the exact optimum",
    )


def _storage_gb_s(sheet: Worksheet) -> Figure:
    if "storage_gb_s" in sheet:
        return sheet["storage_gb_s"]
    return sheet.derive(
        "storage_gb_s",
        smaller(larger(_ONE_SERVER_GB_S, _PER_GPU_GB_S * sheet["gpus"]), _LARGEST_GB_S),
        unit_of("GB/s"),
        "Storage write rate",
        "the middle storage tier of NVIDIA's H100 SuperPOD, up to Llama 3's sustained 2 TB/s",
    )
