"""Tables of whole pre-training campaigns: what each trained, on what, and its GPU-hours."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from sixnd.architecture.flops import FLOPS_PER_WEIGHT
from sixnd.errors import InputError
from sixnd.evidence.runs import DATA, shape_file
from sixnd.hardware.find import find_accelerator
from sixnd.scenario.inputs import Scenario
from sixnd.tables import Column, MissingHeaderError, Row, read_table
from sixnd.units import COUNT, DAYS, GBPS, HOURS_PER_DAY, RATIO, SECONDS_PER_DAY, TERA, TOKEN_LENGTH

CAMPAIGNS_FILE = DATA / "campaigns" / "campaigns.csv"
WHOLE_BASES = ("elapsed", "billed")  # the others are a steady rate, or of an unclear kind
# An unpublished cluster is taken as the power of two that needs this long at this MFU.
USUAL_DAYS, USUAL_MFU = 45, 0.4

_WORDS = ("gpu", "precision", "framework")
_NUMBERS = {
    "tokens": COUNT,
    "gpus": COUNT,
    "year": RATIO,
    "seq_len": TOKEN_LENGTH,
    "nic_gbps": GBPS,
}
_INPUTS = (*_WORDS, *_NUMBERS)
_OTHERS = (
    *("id", "team", "model", "total_params", "active_params", "global_batch_tokens"),
    *("gpu_hours", "days", "basis", "steady_tokens_per_s_per_gpu", "sound"),
)
_COLUMNS = [Column(name, required=name in ("gpu", "tokens")) for name in (*_INPUTS, *_OTHERS)]
_USUAL_SEQ_LEN = 4096


@dataclass(frozen=True, kw_only=True)
class Campaign:
    """Only `scenario` goes into a prediction."""

    id: str
    team: str
    scenario: Scenario
    basis: str
    is_sound: bool  # its hours are those of this run alone
    gpu_hours: float
    steady_tokens_per_s_per_gpu: float | None

    @property
    def is_whole(self) -> bool:
        """Whether its hours hold the time lost between steps."""
        return self.is_sound and self.basis in WHOLE_BASES


@cache
def shipped_campaigns() -> tuple[Campaign, ...]:
    return read_campaigns(CAMPAIGNS_FILE)


def is_campaign_table(path: Path) -> bool:
    names = ("gpu", "global_batch", "gpu_hours", "days")
    try:
        table = read_table(path, [Column(name, required=name == "gpu") for name in names])
    except MissingHeaderError:
        return False
    return "global_batch" not in table and ("gpu_hours" in table or "days" in table)


def read_campaigns(path: Path, models: Path | None = None) -> tuple[Campaign, ...]:
    """A row may lack its tokens only if it is marked as unsound. It is then left out."""
    folder, table = models or path.parent / "models", read_table(path, _COLUMNS)
    rows = (row for row in table if row.text("tokens") or row.switch("sound") is not False)
    return tuple(_campaign(row, folder) for row in rows)


def _campaign(row: Row, folder: Path) -> Campaign:
    inputs: dict[str, Any] = {name: row.text(name) for name in _WORDS}
    inputs |= {name: row.optional_number(name, unit) for name, unit in _NUMBERS.items()}
    inputs["tokens"] = row.number("tokens", COUNT)
    if name := row.text("model"):
        inputs["model"] = str(shape_file(name, folder) or name)
    else:
        inputs["params"] = row.number("total_params", COUNT)
        inputs["active_params"] = row.optional_number("active_params", COUNT)
    if batch_tokens := row.optional_number("global_batch_tokens", COUNT, 1, 1e12):
        seq_len = inputs["seq_len"] or _USUAL_SEQ_LEN
        inputs |= {"seq_len": seq_len, "global_batch": max(1, round(batch_tokens / seq_len))}
    try:
        scenario = Scenario.of({name: value or None for name, value in inputs.items()})
        scenario = scenario.overridden(gpus=scenario.gpus or _usual_gpus(row, scenario))
    except InputError as error:
        raise row.error(error.field if error.field in _INPUTS else "model", error.message) from None
    gpu_hours = row.optional_number("gpu_hours", COUNT, 1e-3, 1e12)
    if not gpu_hours:
        gpus = row.number("gpus", COUNT, 1, 1e7)
        gpu_hours = gpus * row.number("days", DAYS, 1e-4, 1e5) * HOURS_PER_DAY
    return Campaign(
        id=row.text("id") or f"line {row.line}",
        team=row.text("team"),
        scenario=scenario,
        basis=row.text("basis") or "elapsed",
        is_sound=row.switch("sound") is not False,
        gpu_hours=gpu_hours,
        steady_tokens_per_s_per_gpu=row.optional_number(
            "steady_tokens_per_s_per_gpu", COUNT, 1e-3, 1e9
        ),
    )


def _usual_gpus(row: Row, scenario: Scenario) -> int:
    size = "active_params" if row.text("active_params") else "total_params"
    flops = FLOPS_PER_WEIGHT * row.number(size, COUNT, 1, 1e15) * (scenario.tokens or 0)
    per_gpu = find_accelerator(scenario.gpu).bf16_tflops * TERA * USUAL_MFU
    return 1 << max(0, round(math.log2(flops / (per_gpu * USUAL_DAYS * SECONDS_PER_DAY))))
