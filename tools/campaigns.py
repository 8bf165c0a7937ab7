"""Fits the campaign model to the published campaigns: `python -m tools.campaigns`.

It follows `tools.fit`, since each campaign is held against the step model fitted without its team.
"""

import json
from collections import Counter
from dataclasses import astuple, dataclass
from functools import cache

import numpy as np

from sixnd.evidence.campaigns import shipped_campaigns
from sixnd.files import write_atomically
from sixnd.reliability.campaign import FITS_FILE, CampaignModel, Factor, extent_of
from sixnd.validation.campaigns import planned
from tools.fit import TEAM_DAMPING

LEAST_EXTENT = 0.5  # a smaller run says little about a whole campaign


@dataclass(frozen=True)
class Outcome:
    """The logarithm of a campaign's pace over that planned with failures alone, at full extent."""

    team: str
    log_pace: float


@cache
def outcomes(given_speed):
    found = []
    for campaign in shipped_campaigns():
        speed = campaign.steady_tokens_per_s_per_gpu if given_speed else None
        if not campaign.is_whole or (given_speed and not speed):
            continue
        changes = {"execution": "expert", "campaign_factor": 1, "tokens_per_s_per_gpu": speed}
        sheet = planned(campaign, leave_out=True, **changes).sheet
        extent = extent_of(sheet["gpus"], sheet["training_days"]).value
        if extent >= LEAST_EXTENT:
            log_pace = np.log(sheet["gpu_hours"].value / campaign.gpu_hours) / extent
            found.append(Outcome(campaign.team, log_pace))
    return found


def quantiles(found):
    """The median, and P10 and P90 from it. Median-unbiased (Hyndman and Fan 1996, type 8)."""
    found = sorted(found, key=lambda each: each.log_pace)
    counts = Counter(each.team for each in found)
    weights = np.array([counts[each.team] ** -TEAM_DAMPING for each in found])
    weights /= weights.mean()
    positions = (np.cumsum(weights) - weights / 2 + 1 / 6) / (len(found) + 1 / 3)
    low, median, high = np.interp([0.1, 0.5, 0.9], positions, [each.log_pace for each in found])
    return np.array([median, low - median, high - median])


def fit(without_team=None):
    whole, pace = (
        quantiles(each for each in outcomes(given_speed) if each.team != without_team)
        for given_speed in (False, True)
    )
    # What the lost time leaves unexplained lies in the steps. Independent spreads add in squares.
    # Their fast side is the step model's own.
    steps = [min(whole[0] - pace[0], 0), -np.sqrt(max(whole[1] ** 2 - pace[1] ** 2, 0)), 0]
    return CampaignModel(*(Factor(*np.exp(each).round(3).tolist()) for each in (steps, pace)))


def main():
    def stored(team):
        model = fit(team)
        return {"steps": astuple(model.steps), "pace": astuple(model.pace)}

    teams = sorted({campaign.team for campaign in shipped_campaigns() if campaign.is_whole})
    fits = {"all": stored(None), "without": {team: stored(team) for team in teams}}
    write_atomically(FITS_FILE, json.dumps(fits).replace("}, ", "},\n") + "\n")


if __name__ == "__main__":
    main()
