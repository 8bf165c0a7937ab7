from pathlib import Path

import sixnd

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_log_of_another_model_gets_no_verdict():
    report = sixnd.track(EXAMPLES / "logs/megatron.log", plan=EXAMPLES / "engineer.toml")
    assert not report.against_plan.is_same_model
    headline = " ".join(str(report).split("\n\n")[0].split())
    assert "not the plan's" in headline
    assert "deadline" not in headline


def test_a_layout_that_is_not_the_plan_s_is_named():
    plan = sixnd.plan(EXAMPLES / "engineer.toml", pp=4)
    report = sixnd.track(EXAMPLES / "logs/qwen3-235b.log", plan=plan)
    assert report.against_plan.is_same_model
    assert "--pp 8 (plan: 4)" in " ".join(report.notes)
