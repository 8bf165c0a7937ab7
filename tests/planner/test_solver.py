import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sixnd
from sixnd import InputError, NoPlanError
from sixnd.step.predict import TIME_PARTS

JOB = {"model": "llama-3.1-70b", "tokens": "2T", "gpu": "h100"}

speeds = st.fixed_dictionaries(
    {"mfu": st.floats(0.15, 0.6), "gpu": st.sampled_from(["a100", "h100", "gb200"])},
    optional={"goodput": st.floats(0.6, 1)},
)
runs = st.fixed_dictionaries(
    {
        "params": st.floats(1e9, 5e11),
        "tokens": st.floats(1e11, 2e13),
        "gpus": st.integers(8, 1000).map(lambda nodes: 8 * nodes),
    }
).filter(lambda run: run["params"] * run["tokens"] / run["gpus"] < 2e22)


def without(inputs, name):
    return {key: value for key, value in inputs.items() if key != name}


@settings(max_examples=20)
@given(runs, speeds)
def test_solving_for_any_quantity_gives_back_the_others(run, speed):
    first = sixnd.plan(**run, **speed)
    known = run | speed | {"days": first.schedule.days}
    assert sixnd.plan(**without(known, "tokens")).work.tokens == pytest.approx(run["tokens"])
    assert sixnd.plan(**without(known, "params")).work.params == pytest.approx(run["params"])
    assert sixnd.plan(**without(known, "gpus")).cluster.gpus == run["gpus"]
    assert sixnd.plan(**known).verdict.margin_days == 0
    paid = without(run, "tokens") | speed | {"budget": first.cost.rental_usd}
    assert sixnd.plan(**paid).work.tokens == pytest.approx(run["tokens"])


@settings(max_examples=20)
@given(runs, st.floats(0.15, 0.6))
def test_the_three_ways_to_give_a_speed_agree(run, mfu):
    first = sixnd.plan(**run, mfu=mfu)
    for name in ("effective_tflops", "tokens_per_s_per_gpu"):
        again = sixnd.plan(**run, **{name: getattr(first.speed, name)})
        assert again.schedule.days == pytest.approx(first.schedule.days)


def test_with_failures_one_node_fewer_misses_the_deadline():
    plan = sixnd.plan(**JOB, days=5, mfu=0.4)
    fewer = sixnd.plan(**JOB, gpus=plan.cluster.gpus - 8, days=5, mfu=0.4)
    assert plan.schedule.days <= 5 < fewer.schedule.days
    assert not fewer.verdict.holds
    assert fewer.cluster.gpus_needed == plan.cluster.gpus_needed


def test_a_missed_deadline_says_what_speed_would_meet_it(cli):
    line = "plan --params 70B --tokens 15T --gpus 2048 --days 60 --goodput 1 --json --mfu "
    verdict = cli(line + "38%").json["verdict"]
    assert verdict["margin_days"] == pytest.approx(60 - 94.736, rel=1e-3)
    assert cli(line + str(verdict["mfu_needed"])).json["verdict"]["holds"]


def test_a_cluster_and_its_time_go_to_the_compute_optimal_model():
    # Besiroglu et al. 2024 at 5.76e23 FLOPs.
    days = 5.76e23 / (1000 * 500e12 * 86_400)
    for inputs in ({"days": days}, {"flops": 5.76e23}):
        work = sixnd.plan(gpus=1000, effective_tflops=500, goodput=1, **inputs).work
        assert (work.params, work.tokens) == pytest.approx((72.35e9, 1.327e12), rel=1e-3)


def test_flops_stand_for_either_the_model_or_the_tokens():
    common = {"flops": 3.15e23, "gpus": 1024, "mfu": 0.4}
    assert sixnd.plan(**common, params="175B").work.tokens == pytest.approx(300e9)
    assert sixnd.plan(**common, tokens="300B").work.params == pytest.approx(175e9)
    with pytest.raises(InputError, match="Leave one of the three out"):
        sixnd.plan(**common, params="175B", tokens="1T")


@pytest.mark.parametrize("known", [{}, {"params": "70B"}, {"tokens": "2T"}])
def test_a_budget_alone_is_spent_in_full(known):
    plan = sixnd.plan(budget="$12M", price_per_gpu_hour=2.5, mfu=0.4, **known)
    assert plan.cost.rental_usd == pytest.approx(12e6)
    assert plan.verdict.holds


def test_a_budget_and_a_deadline_size_the_cluster():
    plan = sixnd.plan(budget="$1.2M", days=50, price_per_gpu_hour=2, spare_nodes=0, mfu=0.4)
    assert plan.cluster.gpus == 504 and plan.schedule.days <= 50  # 500 by the hour
    assert plan.cost.rental_usd == pytest.approx(1.2e6)


def test_work_over_budget_is_a_verdict():
    plan = sixnd.plan(**JOB, gpus=1024, mfu=0.4, budget="$100k")
    assert plan.verdict.margin_usd == pytest.approx(1e5 - plan.cost.rental_usd)
    assert "over the budget" in plan.notes[0]


def test_a_power_cap_sizes_the_cluster():
    site = {"node_overhead": 2, "pue": 1, "spare_nodes": 0, "mfu": 0.4}
    assert sixnd.plan(**JOB, power_mw=1.4, **site).cluster.gpus == 1000
    with pytest.raises(NoPlanError, match="powers no more") as refusal:
        sixnd.plan(**JOB, power_mw=1.4, days=5, **site)
    assert refusal.value.nearest.cluster.gpus == 1000


def test_model_and_tokens_alone_give_a_table_of_sizes():
    sizes = sixnd.plan(**JOB).sizes
    assert len(sizes) >= 3
    assert [size.days for size in sizes] == sorted((size.days for size in sizes), reverse=True)


def test_a_predicted_deadline_plan_has_a_legal_layout_that_fits():
    plan = sixnd.plan(**JOB, days=30)
    layout = plan.layout
    assert plan.schedule.days_p10 < plan.schedule.days <= 30
    assert (
        plan.cluster.gpus == layout.tp * layout.pp * layout.cp * layout.dp == 8 * plan.cluster.nodes
    )
    assert layout.global_batch == layout.dp * layout.micro_batch * layout.micro_batches
    assert plan.memory.peak_bytes < plan.memory.usable_bytes
    assert sixnd.plan(**JOB, gpus=plan.cluster.gpus).schedule.days == plan.schedule.days
    assert sixnd.plan(**JOB, gpus=plan.cluster.gpus * 3 // 4 // 64 * 64).schedule.days > 30


def test_the_default_batch_grows_to_feed_a_large_cluster_and_says_what_that_wastes():
    small, large = (sixnd.plan(**JOB, gpus=gpus) for gpus in (512, 16_384))
    assert large.work.global_batch * large.work.seq_len == 4096 * 16_384
    assert "critical batch" in " ".join(large.notes)
    assert "critical batch" not in " ".join(small.notes)
    starved = sixnd.plan(**JOB, gpus=16_384, global_batch=small.work.global_batch)
    assert starved.speed.mfu < large.speed.mfu < small.speed.mfu


def test_pins_shape_the_cluster_that_is_solved():
    plan = sixnd.plan(**JOB, days=30, tp=8, pp=5, global_batch=1000)
    assert (plan.layout.tp, plan.layout.pp, plan.layout.global_batch) == (8, 5, 1000)


def test_predicted_tokens_feed_back():
    first = sixnd.plan(model="llama-3.1-8b", gpus=256, days=30)
    again = sixnd.plan(model="llama-3.1-8b", gpus=256, tokens=first.work.tokens)
    assert again.schedule.days == pytest.approx(30)


def test_the_largest_predicted_model_uses_the_time():
    plan = sixnd.plan(tokens="2T", gpus=512, days=60)
    assert 55 < plan.schedule.days <= 60
    assert plan.memory.fits


def test_confidence_buys_a_larger_cluster():
    usual, safe = (sixnd.plan(**JOB, days=30, confidence=each) for each in (None, "90%"))
    assert safe.cluster.gpus > usual.cluster.gpus
    assert safe.finish.chance_of_deadline >= 0.9


def test_an_unreachable_deadline_gives_the_fastest_plan(cli):
    outcome = cli("plan --model llama-3.1-405b --tokens 15T --days 1")
    assert outcome.status == 3
    assert "no cluster finishes in 1 day" in outcome.err
    assert outcome.out.startswith("At the fastest")


def test_nothing_fits(cli):
    outcome = cli("plan --model llama-3.1-405b --tokens 15T --gpus 8")
    assert (outcome.status, outcome.out) == (3, "")
    assert "GiB" in outcome.err


def test_a_given_speed_is_taken_at_its_word():
    plan = sixnd.plan(model="llama-3.1-405b", tokens="1T", gpus=8, mfu=0.4, tp=8)
    assert plan.layout is None
    assert not plan.memory.fits
    assert any("does not fit" in note for note in plan.notes)
    assert any("--tp" in note for note in plan.notes)


def test_a_cluster_too_large_to_progress_says_so():
    plan = sixnd.plan(**JOB, gpus="10M", mfu=0.4, restart_seconds="1h")
    assert plan.reliability.goodput < 0.01
    assert "progress" in " ".join(plan.notes)
    assert plan.to_json()


def test_one_gpu_and_zero_prices():
    plan = sixnd.plan(params="125M", gpus=1, price_per_gpu_hour=0, gpu_price=0, electricity_price=0)
    assert (plan.cluster.nodes, plan.cluster.spare_nodes, plan.fabric.leaf_switches) == (1, 0, 0)
    assert plan.cost.rental_usd == plan.cost.servers_usd == 0


def test_a_slower_network_never_shortens_the_run():
    plan = sixnd.plan(**JOB, gpus=1024, show="fabric")
    days = [option.days for option in plan.networks if option.oversubscription == 1]
    assert days[0] > days[-1]
    assert all(slow >= 0.98 * fast for slow, fast in zip(days, days[1:], strict=False))  # noqa: RUF007


def test_sensitivity_is_what_planning_again_gives():
    inputs = JOB | {"gpus": 8192, "mfu": 0.4}
    swings = {
        each.name: each
        for each in sixnd.plan(**inputs, restart_seconds=600, show="sensitivity").sensitivity
    }
    again = sixnd.plan(**inputs, restart_seconds=1200)
    assert swings["restart_seconds"].days_at_high == pytest.approx(again.schedule.days)
    assert next(iter(swings)) == "price_per_gpu_hour"


def test_tokens_cannot_be_solved_for_a_model_that_does_not_fit():
    with pytest.raises(NoPlanError, match="nothing fits on 8"):
        sixnd.plan(model="llama-3.1-70b", gpus=8, days=30)
    with pytest.raises(NoPlanError, match="no progress"):
        sixnd.plan(params="1T", gpus="1M", days=30, mfu=0.4, restart_seconds="2h")


@pytest.mark.parametrize("known", [{"model": "llama-3.1-70b", "budget": 1e5}, {"budget": 1e4}])
def test_a_small_budget_rents_enough_memory_for_less_time(known):
    plan = sixnd.plan(**known)
    assert plan.memory.fits
    assert 0.9 * known["budget"] < plan.cost.rental_usd <= known["budget"]


def test_time_that_memory_leaves_over_goes_to_tokens():
    plan = sixnd.plan(gpu="rtx-4090", gpus=1, days=365)
    assert plan.schedule.days == pytest.approx(365)
    assert plan.notes[0].startswith("Memory, not time")


def test_an_exact_solution_needs_no_further_gpu():
    assert sixnd.plan(tokens="2T", gpus=1024, days=30, mfu=0.4).cluster.gpus_needed == 1024


def test_a_tight_budget_takes_a_smaller_cluster():
    usual = sixnd.plan(**JOB, mfu=0.4)
    thrifty = sixnd.plan(**JOB, mfu=0.4, budget=0.98 * usual.cost.rental_usd)
    assert thrifty.verdict.holds
    assert thrifty.cluster.gpus < usual.cluster.gpus


@pytest.mark.parametrize(
    ("limits", "opening"),
    [
        ({"days": 30, "budget": "1M"}, "The budget of $1M is exceeded by"),
        ({"days": 30, "gpus": 1024, "power_mw": 1}, "The cap of 1 MW is exceeded by"),
        ({"days": 27, "gpus": 1024, "confidence": 0.95}, "At 95% confidence the deadline of 27"),
    ],
)
def test_a_broken_limit_opens_the_answer(limits, opening):
    assert str(sixnd.plan(**JOB, mfu=0.4, **limits)).startswith(opening)


def test_offload_at_a_given_speed_needs_the_optimizer_s_bytes_on_the_host():
    plan = sixnd.plan(params="8B", gpus=16, mfu=0.3, optimizer_offload=True)
    assert plan.memory.host_bytes_per_node == 12 * 8e9 / 2


def test_a_plan_is_a_starting_point_for_another():
    assert sixnd.plan(sixnd.plan(**JOB, mfu=0.4, gpus=64), gpus=128).work.tokens == 2e12


def test_a_cluster_far_too_large_for_its_model_is_called_idle():
    run = {"model": "qwen3-0.6b", "tokens": "1T", "global_batch": 512}
    plan = sixnd.plan(**run, gpus=32_768)
    (idle,) = (note for note in plan.notes[:2] if "mostly idle" in note)
    longest = max(plan.step.parts_s, key=plan.step.parts_s.get)
    assert TIME_PARTS[longest].lower() in idle
    assert "--show sizes" in idle
    for other in ({"gpus": 64}, {"gpus": 32_768, "mfu": "2%"}):
        assert "idle" not in " ".join(sixnd.plan(**run, **other).notes)


def test_a_pinned_plan_keeps_its_cluster_and_layout_when_other_inputs_change(tmp_path):
    free = sixnd.plan(**JOB, days=30)
    sixnd.save(sixnd.plan(**JOB, days=30, pin=True), tmp_path / "plan.toml")
    assert sixnd.plan(tmp_path / "plan.toml").schedule.days == pytest.approx(free.schedule.days)
    assert sixnd.plan(tmp_path / "plan.toml", gpu="b200").chosen_layout == free.chosen_layout


def test_a_budget_with_a_deadline_is_spent_though_sizes_are_coarse():
    plan = sixnd.plan(
        model="llama-3.1-70b", budget=3e6, days=90, price_per_gpu_hour=2.55, spare_nodes=0
    )
    assert plan.schedule.days <= 90
    assert plan.cluster.gpus >= 512 and plan.cost.rental_usd > 0.93 * 3e6  # 545 by the hour
    assert plan.work.tokens >= sixnd.plan(plan, gpus=512).work.tokens


def test_a_fine_tune_gets_no_advice_on_model_size():
    notes = " ".join(sixnd.plan(model="llama-3.1-8b", tokens="50M", gpus=8).notes)
    assert "fine-tuning" in notes
    assert "optimum" not in notes


def test_a_prediction_above_every_nearby_run_says_so():
    plan = sixnd.plan(params="70B", tokens="1T", gpu="h20", gpus=512)
    assert any(note.startswith("The predicted MFU is above all") for note in plan.notes)


def test_the_search_turns_on_the_overlap_that_hides_expert_traffic():
    inputs = {"model": "qwen3-235b-a22b", "tokens": "1T", "gpus": 512, "ep": 32}
    searched, plain = sixnd.plan(**inputs), sixnd.plan(**inputs, ep_overlap=False)
    assert searched.job.software.ep_overlap and "expert overlap" in " ".join(str(searched).split())
    assert searched.speed.mfu > plain.speed.mfu
    assert not sixnd.plan(**inputs, year=2024).layout.options


def test_an_inline_config_goes_by_its_own_name():
    config = {"model_type": "gpt2", "_name_or_path": "C:\\models\\small-gpt\\"}
    assert sixnd.plan(model=config, gpus=8, mfu=0.4).work.model == "small-gpt"
