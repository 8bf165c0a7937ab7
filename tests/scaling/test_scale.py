import pytest
from pytest import approx

from sixnd.planner.commands.scale import scale

# 1,000 H100s at 400 TFLOP/s each do 3.456e22 FLOPs a day, for $48,000.
CLUSTER = "--gpu h100 --effective-tflops 400 --goodput 100% --spare-nodes 0 --price-per-gpu-hour 2"


def besiroglu(params, tokens):
    return 1.81686 + 482.00572 / params**0.34781 + 2085.4342 / tokens**0.36585


@pytest.mark.parametrize(
    "inputs",
    [
        "--flops 5.76e23",
        "--params 72.35B",
        "--tokens 1.327T",
        f"--gpus 1000 --days 400h {CLUSTER}",
        f"--budget 800k --days 400h {CLUSTER}",
    ],
)
def test_every_kind_of_budget_gives_the_same_optimum(cli, inputs):
    result = cli(f"scale {inputs} --json").json
    best = result["optimum"]
    assert (best["params"], best["tokens"]) == approx((72.35e9, 1.327e12), rel=5e-4)
    assert best["loss"] == approx(1.9740, abs=1e-4)
    assert result["run_is_optimal"]


def test_other_sizes_cost_loss_and_other_laws_show_none(cli):
    result = cli("scale --flops 5.76e23 --json").json
    for size in result["sizes"]:
        assert 6 * size["params"] * size["tokens"] == approx(5.76e23)
        penalty = besiroglu(size["params"], size["tokens"]) - 1.9740
        assert size["loss_penalty"] == approx(penalty, abs=1e-4)
    laws = {law["law"]: law for law in result["laws"]}
    assert list(laws) == ["besiroglu", "hoffmann", "kaplan", "llama3"]
    assert laws["hoffmann"]["params"] == approx(40.36e9, rel=3e-4)
    assert not any("loss" in key for law in laws.values() for key in law)


def test_twenty_trillion_tokens_against_ten(cli):
    line = f"scale --params 70B --tokens 10T --gpus 1000 {CLUSTER} --compare-tokens 20T"
    [longer] = cli(f"{line} --json").json["comparisons"]
    assert longer["loss_change"] == approx(besiroglu(7e10, 2e13) - besiroglu(7e10, 1e13))
    assert longer["days_change"] == approx(4.2e24 / 3.456e22)
    assert longer["rental_usd_change"] == approx(4.2e24 / 3.456e22 * 48_000)
    assert "-0.008 in loss, +122 days, +$5.83M in rent" in " ".join(cli(line).out.split())

    [repeated] = cli(f"{line} --unique-tokens 2T --json").json["comparisons"]
    assert repeated["epochs"] == 10
    assert longer["loss_change"] < repeated["loss_change"] < 0


def test_limited_data_and_serving_both_shrink_the_model():
    ample = scale(flops=1e25).optimum
    limited, served = (
        scale(flops=1e25, unique_tokens="1T"),
        scale(flops=1e25, inference_tokens=5e13),
    )
    assert limited.optimum.params < ample.params > served.optimum.params
    assert limited.optimum.loss > ample.loss
    assert served.serving.inference_flops == approx(2 * served.optimum.params * 5e13)
    assert 0 < served.serving.compute_saved < 1


def test_an_impossible_deadline_shows_the_nearest_answer(cli):
    outcome = cli("scale --params 405B --tokens 15T --days 1 --mfu 40%")
    assert outcome.status == 3
    assert outcome.out.startswith("405B parameters on 15T tokens")


def test_a_law_file_serves_scale_and_plan_alike(cli, tmp_path):
    path = tmp_path / "law.toml"
    path.write_text("E = 1.69\nA = 406.4\nB = 410.7\nalpha = 0.34\nbeta = 0.28\n")
    inputs = ["--flops", "5.76e23", "--law", path, "--gpus", "1024", "--mfu", "40%", "--json"]
    assert cli(["scale", *inputs]).json["optimum"]["params"] == approx(32.19e9, rel=3e-4)
    assert cli(["plan", *inputs]).json["work"]["params"] == approx(32.19e9, rel=3e-4)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ("--flops 5.76e23", "train 72.4B parameters on 1.33T tokens, for a loss of 1.974."),
        ("--flops 5.76e23", "44.3x the highest compute"),
        ("--flops 3.8e25 --law llama3", "train 383B parameters on 16.6T tokens."),
        ("--flops 1e23 --law kaplan --unique-tokens 1B", "takes no account of --unique-tokens"),
        ("--flops 1e24 --inference-tokens 20T", "Lifetime saving"),
        ("--params 8B --tokens 15T --mfu 40%", "over-trained"),
        ("--params 671B --active-params 37B", "dense models"),
        ("--model llama-3.1-8b", "7.5B of this model's 8.03B"),
        ("--flops 1e24 --unique-tokens 10B", "Find more data"),
        ("--gpus 64 --days 10", "64 x H100"),
    ],
)
def test_the_text_says(cli, inputs, words):
    assert words in " ".join(cli(f"scale {inputs}").out.split())


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("", "give a budget"),
        ("--gpus 64", "give a budget"),
        ("--flops 1e24 --law chinchila", "is not one of besiroglu"),
        ("--params 8B --method lora", "training from scratch"),
        ("--params 8B --compare-tokens 20", "--compare-tokens: 20 could mean"),
        ("runs.csv", "sixnd scale fit runs.csv"),
        ("fit", "give one file"),
        ("--flops 1e24 -o law.toml", "saves a fitted law"),
    ],
)
def test_bad_input_says_what_to_do(cli, inputs, message):
    outcome = cli(f"scale {inputs}")
    assert outcome.status == 2
    assert message in outcome.err
