"""How published campaigns went against their plans: slower steps, and time lost between steps.

`make fit` takes the figures from evidence/data/campaigns.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sixnd.formula import Expr, Operand, Worksheet, larger, ln, smaller
from sixnd.messages import Message
from sixnd.scenario.failures import Execution
from sixnd.units import SHARE

FITS_FILE = Path(__file__).with_name("campaigns.json")

# A run becomes a campaign between these. The ends are judgements, as few published ones are
# smaller. Length counts in GPU-days, or more GPUs would escape the losses by finishing sooner.
_GPUS, _GPU_DAYS = (2, 32), (8, 128)


@dataclass(frozen=True)
class Factor:
    """A median factor on the pace of a large, long campaign, and its P10 and P90 over that."""

    median: float
    p10: float
    p90: float

    def at(self, extent: float) -> "Factor":
        return Factor(self.median**extent, self.p10**extent, self.p90**extent)


@dataclass(frozen=True)
class CampaignModel:
    steps: Factor  # a team's steady speed over that of the best layout
    pace: Factor  # its mean speed over its steady speed, failures apart


@cache
def campaign_model(without_team: str | None = None) -> CampaignModel:
    stored = json.loads(FITS_FILE.read_text(encoding="utf-8"))
    fit = stored["without"].get(without_team, stored["all"])
    return CampaignModel(Factor(*fit["steps"]), Factor(*fit["pace"]))


def extent_of(gpus: Operand, days: Operand) -> Expr:
    """How much of a campaign a run is, from 0 for a small or short one to 1."""

    def ramp(value: Operand, none: float, whole: float) -> Expr:
        return smaller(larger(ln(value / none) / ln(whole / none), 0), 1)

    return ramp(gpus, *_GPUS) * ramp(gpus * days, *_GPU_DAYS)


def campaign_factor(sheet: Worksheet, execution: Execution, pace: Factor) -> tuple[float, float]:
    """Define `campaign_factor`. Returns its P10 and P90, as factors on it."""
    source = "the median of the published campaigns that give their steady speed"
    if execution == "expert":  # as far above a typical campaign as its P90 is
        pace = Factor(pace.median * pace.p90, 1 / pace.p90, 1 / (pace.median * pace.p90))
        source = "the best tenth of the published campaigns that give their steady speed"
    source = Message("{}; {--campaign-factor} replaces it", source)
    label = "Pace of a large, long campaign"
    full = sheet.enter("typical_campaign", pace.median, SHARE, label, "default", source)
    days = sheet["training_days"] if "training_days" in sheet else _GPU_DAYS[1]
    extent = sheet.derive(
        "campaign_extent", extent_of(sheet["gpus"], days), SHARE, "Share of that which applies"
    )
    here = pace.at(extent.value)
    sheet.derive("campaign_factor", full**extent, SHARE, "Campaign factor")
    return here.p10, here.p90
