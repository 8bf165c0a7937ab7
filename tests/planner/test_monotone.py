"""More never gives less, and the solver agrees with trying every size."""

import os
import random
from itertools import pairwise

import pytest

import sixnd
from sixnd.planner.problem import Problem
from sixnd.planner.solve.candidate import try_cluster
from sixnd.planner.solve.clusters import ClusterSizes
from sixnd.planner.solve.limits import days_that_budget_buys
from sixnd.scenario.inputs import Scenario

SEEDS = range(int(os.environ.get("SIXND_SEEDS", 3)))
MODELS = ("llama-3.2-1b", "llama-3.1-8b", "qwen3-32b", "llama-3.1-70b", "mixtral-8x7b")
NOISE = 0.003  # the solver compares clusters to a thousandth


def growing(rng, low, high):
    start = low * (high / low) ** rng.random()
    return [start, start * rng.uniform(1.01, 1.1), start * rng.uniform(1.15, 2)]


def work(rng):
    kinds = [{"model": rng.choice(MODELS)}, {}, {"tokens": "500B"}, {"mfu": 0.4}]
    return {"gpu": rng.choice(["h100", "a100", "b200"])} | rng.choice(kinds)


def never_falls(values):
    return all(after >= before * (1 - NOISE) for before, after in pairwise(values))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("limit", "low", "high", "others"),
    [
        ("budget", 2e4, 2e7, {"days": 14}),
        ("power_mw", 0.1, 40, {"days": 14}),
        ("days", 2, 60, {"budget": 5e5}),
        ("days", 1, 60, {"gpus": 256}),
    ],
)
def test_a_looser_limit_never_trains_less(seed, limit, low, high, others):
    rng = random.Random(f"{seed}{limit}{others}")
    inputs = work(rng) | others
    plans = [sixnd.plan(**inputs, **{limit: value}) for value in growing(rng, low, high)]
    assert all(plan.verdict.holds for plan in plans)
    assert never_falls([plan.work.flops for plan in plans])


@pytest.mark.parametrize("seed", SEEDS)
def test_more_tokens_or_less_time_never_needs_fewer_gpus(seed):
    rng = random.Random(seed)
    model, tokens, days = rng.choice(MODELS), growing(rng, 2e10, 2e12), growing(rng, 2, 30)
    by_tokens = [sixnd.plan(model=model, tokens=each, days=days[0]) for each in tokens]
    by_days = [sixnd.plan(model=model, tokens=tokens[0], days=each) for each in days[::-1]]
    assert never_falls([plan.cluster.gpus for plan in by_tokens])
    assert never_falls([plan.cluster.gpus for plan in by_days])


@pytest.mark.parametrize(
    ("inputs", "limit", "less", "more"),
    [
        ({"days": 14}, "budget", "52M", "54M"),
        ({"days": 14}, "power_mw", 60, 70),
        ({"model": "deepseek-v3", "days": 14}, "budget", "24M", "32M"),
    ],
)
def test_a_limit_is_a_ceiling(inputs, limit, less, more):
    assert never_falls([sixnd.plan(**inputs, **{limit: each}).work.flops for each in (less, more)])


def on_every_size(inputs, most):
    problem = Problem.of(Scenario.of(inputs))
    workload, sizes = problem.workload(), ClusterSizes.of(problem).between(0, most)
    return [each for gpus in sizes if (each := try_cluster(problem, workload, gpus))]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_fewest_gpus_are_those_that_trying_every_size_finds(seed):
    rng = random.Random(seed)
    batch = rng.choice([None, 96, 240, 256])
    inputs = {"model": rng.choice(MODELS[:3]), "tokens": "30B", "global_batch": batch}
    candidates = on_every_size(inputs, 256)
    for chosen in rng.sample(candidates, 4):
        days = chosen.planned_days * 1.001
        fewest = next(each.gpus for each in candidates if each.meets(days))
        assert sixnd.plan(**inputs, days=days).cluster.gpus == fewest


@pytest.mark.parametrize("seed", SEEDS)
def test_a_deadline_is_impossible_only_if_no_size_meets_it(seed):
    rng = random.Random(seed)
    inputs = {"model": MODELS[0], "tokens": "30B", "global_batch": rng.choice([6, 10, 12, 20, 24])}
    days = min(each.planned_days for each in on_every_size(inputs, 1024))
    assert sixnd.plan(**inputs, days=days * 1.002).verdict.meets_deadline


@pytest.mark.parametrize("seed", SEEDS)
def test_no_round_cluster_gets_more_out_of_a_budget(seed):
    rng = random.Random(seed)
    inputs = {"model": rng.choice(MODELS[:3]), "budget": rng.uniform(1e4, 5e4), "days": 10}
    problem = Problem.of(Scenario.of(inputs))
    most = sixnd.plan(**inputs).work.flops
    for gpus in ClusterSizes.of(problem).round_ones(128):
        candidate = try_cluster(problem, problem.workload(most * (1 + NOISE)), gpus)
        assert not (candidate and candidate.meets(min(10, days_that_budget_buys(problem, gpus))))


def test_a_small_job_gets_part_of_a_server():
    assert sixnd.plan(model="llama-3.1-8b", method="lora", tokens="10M", days=2).cluster.gpus == 1
