import pytest

import sixnd
from sixnd import InputError, NoPlanError
from sixnd.files import names_only
from sixnd.hardware.offers import instances

TUNING = {"model": "llama-3.1-8b", "method": "qlora", "examples": "20k", "mean_len": 500, "days": 1}
# 16,000 GPU-hours on any H100.
RUN = {"params": "10B", "tokens": "384B", "effective_tflops": 400, "gpu": "h100", "goodput": 1}
RUN |= {"spare_nodes": 0, "storage_tb": 0}
WEEKLY = {"name": "weekly", "gpu": "h100", "price_per_gpu_hour": 2, "billing_days": 7}


@pytest.fixture(scope="module")
def tuning():
    return sixnd.rent(**TUNING, spot=True)


def own(result):
    return {offer.machine: offer for offer in result.offers if offer.own}


def test_every_machine_is_ranked_or_has_a_reason(tuning):
    on_demand = [each.machine for each in (*tuning.offers, *tuning.excluded) if not each.spot]
    assert sorted(on_demand) == sorted(offer.name for offer in instances())
    invoices = [offer.invoice_usd for offer in tuning.offers]
    assert invoices == sorted(invoices)
    assert max(offer.days for offer in tuning.offers) <= 1
    causes = {each.machine: each.cause for each in tuning.excluded if not each.spot}
    assert (causes["a4-highgpu-8g"], causes["ct5p-hightpu-4t"]) == ("price", "software")
    assert any(offer.machine == "a4-highgpu-8g" and offer.evictions for offer in tuning.offers)


def test_an_offer_is_what_plan_gives_for_that_machine(tuning):
    for offer in tuning.offers[::9]:
        plan = sixnd.plan(**TUNING, machine=offer.machine, gpus=offer.gpus, spot=offer.spot)
        assert (plan.schedule.days, plan.cost.invoice_usd) == (offer.days, offer.invoice_usd)


def test_nothing_beats_a_faster_offer_in_both_ways(tuning):
    assert tuning.faster
    for fast in tuning.faster:
        assert fast.days < tuning.offers[0].days
        assert not [
            o for o in tuning.offers if o.days < fast.days and o.invoice_usd < fast.invoice_usd
        ]


def test_offloading_must_fit_the_host():
    job = {"model": "llama-3.1-8b", "examples": "2k", "mean_len": 500, "optimizer_offload": True}
    result = sixnd.rent(**job, gpu="l40s", gpus=1)  # AdamW's state is near 100 GB
    assert {each.machine: each.cause for each in result.excluded}["g6e.xlarge"] == "memory"
    assert "g6e.12xlarge" in [offer.machine for offer in result.offers]


def test_own_offers_are_ranked_on_the_whole_invoice():
    stored = {"name": "stored", "gpu": "h100", "price_per_gpu_hour": 1.9, "storage_price": 5000}
    plain = {"name": "plain", "gpu": "h100", "price_per_node_hour": 16}
    result = sixnd.rent(**RUN | {"storage_tb": 10}, gpus=64, offers=[stored, plain])
    assert [offer.machine for offer in result.offers[:2]] == ["plain", "stored"]
    assert result.offers[2].invoice_usd == pytest.approx(8 * 250 * 31.2 + 1000 * 250 / 730)


def test_the_count_suits_the_billing_period():
    # 88 GPUs meet the deadline in 7.6 days, and pay for 14. 96 finish within the week.
    offer = own(sixnd.rent(**RUN, days=8, offers=[WEEKLY]))["weekly"]
    assert (offer.gpus, offer.invoice_usd) == (96, pytest.approx(96 * 168 * 2))


def test_an_offer_that_is_too_small_says_so():
    result = sixnd.rent(**RUN, days=8, offers=[WEEKLY | {"gpus": 64}])
    assert "weekly: at its fastest it takes 10.4 days, on 64 GPUs." in str(result)


def test_no_offer_within_the_budget_names_the_nearest(cli):
    flags = " ".join(f"--{name.replace('_', '-')} {value}" for name, value in RUN.items())
    outcome = cli(f"rent {flags} --days 30 --budget 1000")
    assert outcome.status == 3
    assert "Over the budget" in outcome.out
    assert "The nearest is h100-80gb-sxm-ib.8x" in outcome.err


def test_a_plan_file_s_own_place_is_left_out_and_its_batch_is_kept(tmp_path):
    path = tmp_path / "plan.toml"
    path.write_text(
        'model = "llama-3.2-1b"\nmethod = "lora"\nexamples = 1000\nmean_len = 300\ngpus = 4\n'
        'gpu = "a100"\nprice_per_gpu_hour = 1\nmicro_batch = 2\ngrad_accum = 4\n'
    )
    result = sixnd.rent(path, gpu="l4")
    assert {offer.gpu for offer in result.offers} == {"l4"}
    assert result.inputs["global_batch"] == 32
    assert "--gpus, --price-per-gpu-hour" in result.notes[0]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (RUN | {"price_per_gpu_hour": 2}, "Put quotes in --offers"),
        (RUN | {"gpu": None}, "holds for one GPU"),
        (RUN | {"gpu": "rubin"}, "no listed machine"),
        (RUN | {"top": 0}, "--top"),
        ({"params": "1B", "budget": 1000}, "compares one job"),
    ],
)
def test_questions_that_rent_cannot_answer(inputs, message):
    with pytest.raises(InputError, match=message):
        sixnd.rent(**inputs)


def test_a_job_that_fits_nowhere():
    with pytest.raises(NoPlanError, match="no machine") as refusal:
        sixnd.rent(model="llama-3.1-405b", tokens="1M", gpu="t4", gpus=1)
    assert {each.cause for each in refusal.value.nearest.excluded} == {"memory"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "Name;GPU;Price per node hour;Billing days;Currency;Exchange rate;Contact\n"
                  "Acme;H100;12,80 €;1w;EUR;1,25;sales desk\n"),
        ("a.csv", 'Our quotes\n\nsupplier,gpu,price_per_node_month,billing_days\n'
                  'Acme,h100,"$11,680",7\n'),
        ("a.toml", 'gpu = "h100"\n[[offers]]\nname = "Acme"\n'
                   'price-per-gpu-hour = 2\nbilling_days = 7'),
        ("Acme.toml", 'based_on = "p5.48xlarge"\nprice_per_gpu_hour = "$2"\nbilling_days = "1w"'),
    ],
)  # fmt: skip
def test_one_quote_in_several_forms(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    plan = sixnd.plan(**RUN, gpus=64, offers=tmp_path / name, machine="acme")
    assert plan.cost.invoice_usd == pytest.approx(64 * 336 * 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,gpu,price_per_gpu_hour,min_term\na,h100,2,90", "Did you mean min_term_days"),
        ("name,gpu,price_per_gpu_hour\na,h100,2\nA,h100,3", "line 3: two offers"),
        ("name,gpu,price_per_gpu_hour\na,h1000,2", "line 2: unknown GPU"),
        ("name,gpu,price_per_gpu_hour\na,h100,2\nb,h100,ask", "line 3"),
        ("name,gpu,price_per_gpu_hour\na,h100,€2", "currency"),
        ("name,gpu,price_per_gpu_hour,currency\na,h100,2,EUR", "add exchange_rate"),
        ("name,gpu,nic_gbps\na,h100,400", "give its price_per_gpu_hour"),
    ],
)
def test_a_bad_quote_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "offers.csv").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        sixnd.rent(**RUN, offers=tmp_path / "offers.csv")


def test_offers_in_a_plan_file_survive_saving(tmp_path):
    plan = sixnd.plan(**RUN, gpus=64, offers=[WEEKLY], machine="weekly")
    sixnd.save(plan, tmp_path / "plan.toml")
    assert sixnd.plan(tmp_path / "plan.toml").cost == plan.cost


def test_where_only_names_are_taken_an_offer_opens_no_file():
    for offers in ("examples/offers.csv", [WEEKLY | {"gpu": "examples/my-gpu.toml"}]):
        with names_only(), pytest.raises(InputError, match=r"not read here|unknown GPU"):
            sixnd.rent(**RUN, offers=offers)


def test_a_training_config_is_placed_with_its_own_settings(tmp_path):
    path = tmp_path / "job.yml"
    path.write_text(
        "base_model: llama-3.2-1b\nadapter: lora\nlora_r: 32\nlora_target_linear: true\n"
        "sequence_len: 512\nmicro_batch_size: 1\ngradient_accumulation_steps: 2\nbf16: true\n"
    )
    result = sixnd.rent(path, examples=1000, gpu="l4")
    assert (result.inputs["lora_rank"], result.inputs["global_batch"]) == (32, 2)
    node = next(offer for offer in result.offers if offer.machine == "g6.48xlarge")
    assert (node.gpus, node.billed_gpus) == (2, 8)  # the batch divides no further
    with pytest.raises(NoPlanError) as refusal:
        sixnd.rent(path, examples=1000, gpu="t4")
    assert "no BF16" in refusal.value.nearest.excluded[0].reason


def test_a_plan_stays_within_what_its_machine_has():
    with pytest.raises(NoPlanError, match="more than 1 node") as refusal:
        sixnd.plan(**RUN, machine="gpu_8x_h100_sxm5", days=8)
    assert refusal.value.nearest.cluster.gpus == 8


def test_a_folder_with_a_machine_s_name_is_not_taken_for_it(tmp_path):
    (tmp_path / "lumi").mkdir()
    (tmp_path / "plan.toml").write_text('params = "1B"\nmfu = 0.3\ngpus = 8\nmachine = "lumi"\n')
    assert sixnd.plan(tmp_path / "plan.toml").allocation.unit == "gpu-hour"


def test_hopeless_machines_are_out_by_bounds():
    cheap = {"name": "cheap", "gpu": "h100", "price_per_gpu_hour": 1}
    result = sixnd.rent(params="70B", tokens="15T", mfu=0.4, days=60, offers=[cheap])
    causes = {each.machine: each.cause for each in result.excluded}
    assert causes["gpu_8x_h100_sxm5"] == "deadline"
    assert causes["g6.48xlarge"] == "network"
    assert causes["p5.48xlarge"] == "dear"  # 40% of $6.88 is over twice $1
