"""Plans beside the GPU-hours of whole campaigns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sixnd.errors import InputError
from sixnd.evidence.campaigns import Campaign
from sixnd.planner.problem import Problem
from sixnd.planner.solve.candidate import Candidate, try_cluster
from sixnd.reliability.campaign import campaign_model
from sixnd.validation.held_out import held_out_fits
from sixnd.validation.results import CampaignScores, CampaignValidation, Hours, ScoredCampaign


def planned(campaign: Campaign, leave_out: bool, **changes: object) -> Candidate | None:
    """As its team would have planned it, with the layout searched. None if there is no plan."""
    try:
        problem = Problem.of(campaign.scenario.overridden(**changes))
        if leave_out:
            fit = held_out_fits().get(campaign.team)
            constants = fit.constants if fit else problem.constants
            calibration = replace(problem.calibration, constants=constants)
            campaigns = campaign_model(campaign.team)
            problem = replace(problem, calibration=calibration, campaigns=campaigns)
        return try_cluster(problem, problem.workload(), campaign.scenario.gpus or 1)
    except InputError:
        return None


def validate_campaigns(campaigns: Sequence[Campaign], leave_out: bool) -> CampaignValidation:
    """With `leave_out`, each is planned by figures that were fitted without its team."""
    scored = tuple(_scored(campaign, leave_out) for campaign in campaigns)
    whole = [each for each in scored if each.is_whole]
    return CampaignValidation(
        whole=_scores([each.predicted for each in whole]),
        given_speed=_scores([each.given_speed for each in whole if each.given_speed]),
        campaigns=scored,
    )


def _scored(campaign: Campaign, leave_out: bool) -> ScoredCampaign:
    def hours(**changes: object) -> Hours | None:
        if not (candidate := planned(campaign, leave_out, **changes)):
            return None
        expected, finish = candidate.sheet["gpu_hours"].value, candidate.finish
        per_day = expected / candidate.sheet["days"].value
        p10, p90, actual = finish.days_p10 * per_day, finish.days_p90 * per_day, campaign.gpu_hours
        return Hours(expected, p10, p90, expected / actual - 1, p10 <= actual <= p90)

    speed = campaign.steady_tokens_per_s_per_gpu
    return ScoredCampaign(
        id=campaign.id,
        team=campaign.team,
        gpus=campaign.scenario.gpus or 1,
        basis=campaign.basis,
        is_whole=campaign.is_whole,
        gpu_hours=campaign.gpu_hours,
        predicted=hours(),
        given_speed=hours(tokens_per_s_per_gpu=speed) if speed else None,
    )


def _scores(plans: Sequence[Hours | None]) -> CampaignScores | None:
    """A campaign without a plan counts as an error of 100%, and as outside the range."""
    if not (made := [each for each in plans if each]):
        return None
    errors = np.array([each.error if each else -1 for each in plans])
    return CampaignScores(
        campaigns=len(plans),
        error_median=float(np.median(np.abs(errors))),
        bias=float(np.median(errors)),
        inside_range=sum(each.inside_range for each in made) / len(plans),
        p90_over_p10=float(np.median([each.p90 / each.p10 for each in made])),
    )
