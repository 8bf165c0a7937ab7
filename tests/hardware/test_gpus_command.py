from sixnd.hardware.accelerators import accelerators


def test_the_list_has_a_line_for_each_part_and_marks_provisional_ones(cli):
    first_words = {line.split()[0] for line in cli("gpus").out.splitlines() if line}
    assert {gpu.id + "*" * gpu.provisional for gpu in accelerators()} <= first_words
    assert "rubin*" in first_words


def test_a_comparison_dates_its_prices_and_marks_placeholders(cli):
    text = cli("gpus h100,b300").out
    assert "2026-11-28" in text
    assert "placeholder: 8-GPU server" in text


def test_json_keeps_the_order_asked_for(cli):
    parts = cli("gpus b200 H100 h100-sxm --json").json["gpus"]
    assert [(gpu["id"], gpu["bf16_tflops"]) for gpu in parts] == [("b200", 2250), ("h100-sxm", 989)]


def test_an_unknown_part_is_bad_input(cli):
    outcome = cli("gpus h1000")
    assert (outcome.status, outcome.out) == (2, "")
    assert "h100-sxm" in outcome.err
