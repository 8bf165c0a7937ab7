"""What a whole campaign loses beyond failures: slow servers, evaluation, rollbacks, debugging.

The figures come from the campaigns that publish both a steady speed and their GPU-hours.
`python -m tools.campaigns` derives them, and a test holds them to it.
"""

from sixnd.formula import Figure, Worksheet, larger, ln, smaller
from sixnd.messages import Message
from sixnd.units import SHARE

MEDIAN_FACTOR, P10_FACTOR, P90_FACTOR = 0.911, 0.80, 1.0

# The smallest measured campaign had 128 GPUs. A job on one server is no campaign.
_NONE_UP_TO_GPUS, _WHOLE_FROM_GPUS = 8, 128


def campaign_factor(sheet: Worksheet) -> Figure:
    if "campaign_factor" in sheet:
        return sheet["campaign_factor"]
    typical = sheet.enter(
        "typical_campaign",
        MEDIAN_FACTOR,
        SHARE,
        "Pace of a large campaign",
        "default",
        Message("the median of six published campaigns; {--campaign-factor} replaces it"),
    )
    size = ln(sheet["gpus"] / _NONE_UP_TO_GPUS) / ln(_WHOLE_FROM_GPUS / _NONE_UP_TO_GPUS)
    factor = typical ** smaller(larger(size, 0), 1)
    return sheet.derive("campaign_factor", factor, SHARE, "Campaign factor")
