import json
import re

import pytest

from sixnd.errors import NoPlanError
from sixnd.planner.commands.layouts import layouts, layouts_of
from sixnd.planner.commands.plan import plan

JOB = "--model llama-3.1-70b --gpu h100"
PINNED = "--tp 4 --pp 4 --vp 5 --cp 1 --zero 1 --micro-batch 1 --recompute none"


def test_json_has_the_ranking_best_first(cli):
    result = cli(f"layouts {JOB} --gpus 256 --global-batch 512 --top 4 --json").json
    assert result["searched"] > 1000
    assert result["search_seconds"] > 0
    assert len(result["layouts"]) == 4
    best = result["layouts"][0]
    assert best["tokens_per_s_per_gpu"] == pytest.approx(512 * 4096 / best["step_s"] / 256)
    assert best["peak_memory_gib"] == pytest.approx(result["step"]["peak_bytes"] / 2**30)
    assert sum(result["step"]["parts_s"].values()) == pytest.approx(best["step_s"])


def test_the_first_layout_is_the_plans():
    inputs = {"model": "llama-3.1-8b", "tokens": "2T", "gpu": "h100", "days": 20}
    planned, ranked = plan(**inputs), layouts(**inputs)
    assert ranked.gpus == planned.cluster.gpus
    assert ranked.layouts[0].tokens_per_s_per_gpu == pytest.approx(
        planned.speed.tokens_per_s_per_gpu / planned.execution.step_factor
    )
    assert layouts_of(planned).layouts == ranked.layouts


def test_a_pinned_layout_is_explained(cli):
    out = cli(f"layouts {JOB} --gpus 64 --global-batch 256 {PINNED}").out
    assert "TP 4, PP 4, VP 5, DP 4, ZeRO-1, micro-batch 1" in out
    assert "Why it lost" not in out
    assert re.search(r"Pipeline bubble .*%", out)
    assert re.search(r"Stage 0 +Stage 1 +Stage 2 +Stage 3", out)


def test_a_given_speed_does_not_stop_the_search():
    result = layouts(model="llama-3.1-8b", gpus=8, mfu="40%")
    assert result.layouts
    assert any("--mfu" in note for note in result.notes)


def test_nothing_fits(cli):
    outcome = cli("layouts --model llama-3.1-405b --gpu h100 --gpus 16 --json")
    result = json.loads(outcome.out)
    assert (outcome.status, result["layouts"]) == (3, [])
    # 18 bytes for each of 405.85B parameters, over 16 GPUs of 85.5 GB
    assert result["shortfall"]["overflow_bytes"] > 18 * 405.85e9 / 16 - 85.6e9
    assert re.search(r"GiB more than its 79.6 GiB", outcome.err)
    assert re.search(r"--optimizer-offload: .* of host memory", outcome.err)


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ({"gpus": 64, "tp": 2, "pp": 1, "zero": 1, "recompute": "none"}, "gpus tp pp zero"),
        ({"gpus": 60, "tp": 8}, "tp"),
        ({"gpus": 56, "global_batch": 1000, "framework": "fsdp"}, "global_batch"),
        ({"gpus": 1, "method": "lora"}, "method"),
        ({"gpus": 4}, "method"),
        ({"gpus": 32, "seq_len": "1M", "cp": 1}, "seq_len"),
    ],
)
def test_each_remedy_works_when_it_is_typed(inputs, expected):
    inputs = {"model": "llama-3.1-70b", "gpu": "h100"} | inputs
    with pytest.raises(NoPlanError) as error:
        layouts(**inputs)
    remedies = error.value.nearest.shortfall.remedies
    assert {name for remedy in remedies for name in remedy.changes} & set(expected.split())
    for remedy in remedies:
        best = layouts(**inputs | remedy.changes).layouts[0]
        assert best.tokens_per_s_per_gpu == pytest.approx(remedy.tokens_per_s_per_gpu, rel=0.02)


@pytest.mark.parametrize("flags", ["--top 0", "--tp 7", "--framework fsdp --pp 2"])
def test_bad_input(cli, flags):
    outcome = cli(f"layouts {JOB} --gpus 64 {flags}")
    assert outcome.status == 2
    assert flags.split()[-2] in outcome.err


def test_a_deadline_that_no_cluster_meets_shows_the_nearest_plan(cli):
    outcome = cli("layouts --params 7B --tokens 9T --gpu h200 --days 1h --power-mw 0.1")
    assert outcome.status == 3 and "no cluster finishes in 1 h" in outcome.err
    assert "H200" in outcome.out
