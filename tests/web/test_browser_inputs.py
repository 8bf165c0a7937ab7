"""In Chromium, at desktop and phone width: the page holds what was typed, and nothing else."""

import json
import shlex
import tomllib

import pytest
from web_page import (
    HOSTILE,
    ON_DESKTOP,
    ON_PHONE,
    QUICK,
    address_of,
    ask,
    copied,
    days_on,
    downloaded,
    upload,
)

from sixnd.architecture.presets import find_preset


@pytest.fixture
def quick(page, expect):
    page.goto(QUICK)
    expect(page.locator("#answer .headline")).to_contain_text(days_on(64))
    return page


def test_no_question_turns_an_answer_into_an_input_or_loses_one(quick, expect):
    brief = quick.locator("#brief")
    ask(quick, "GPUs")
    quick.fill("#days", "30")
    typed = address_of(quick)
    for question, answer in {
        "Size and tokens": "The best use of 64",
        "The best model for a budget": "give Budget",
        "GPUs": "It takes",
        "Time": days_on(64),
    }.items():
        ask(quick, question)
        expect(brief).to_contain_text(answer)
        assert address_of(quick) | {"solve": ""} == typed | {"solve": ""}
    expect(quick.locator("#budget")).to_have_value("")

    quick.reload()
    expect(brief).to_contain_text(days_on(64))
    expect(quick.locator("#days")).to_be_disabled()
    ask(quick, "Check a plan")
    expect(brief).to_contain_text("The deadline of 30 days holds")


@ON_PHONE
def test_a_solved_model_is_offered_and_becomes_an_input_only_on_a_click(page, expect):
    page.goto("#budget=$1M&days=30&mfu=0.4&goodput=1")
    expect(page.locator("#brief")).to_contain_text("The best use of")
    size = page.get_attribute("#params", "placeholder")
    ask(page, "GPUs")
    expect(page.locator("#brief")).to_contain_text("To solve for GPUs, give Model.")
    assert address_of(page).keys() == {"job", "solve", "budget", "days", "mfu", "goodput"}
    page.get_by_role("button", name="Use that").click()
    expect(page.locator("#brief")).to_contain_text(f"{size} model")
    assert address_of(page)["params"] == size


def test_back_undoes_typing_and_a_comparison_survives_it_and_a_reload(quick, expect):
    row = quick.locator("tr", has=quick.get_by_role("cell", name="Time", exact=True)).locator("td")
    quick.click("#compare")
    for count in ("128", "256"):
        quick.locator("#gpus").select_text()
        quick.keyboard.type(count)
    expect(row.nth(2)).to_have_text(days_on(256))
    while quick.input_value("#gpus") != "128":  # a stall between two keys makes a step more
        before = quick.input_value("#gpus")
        assert before.startswith("2")
        quick.go_back()
        expect(quick.locator("#gpus")).not_to_have_value(before)
    quick.reload()
    expect(row).to_have_text(["Time", days_on(64), days_on(128), "\N{MINUS SIGN}50%"])
    expect(quick.locator("#brief")).to_contain_text("B finishes 9.6 days (50%) sooner")
    expect(quick.get_by_label("Edit B")).to_be_checked()
    name, text = downloaded(quick, "Comparison")
    assert (name, "B finishes 9.6 days" in text) == ("comparison.html", True)


@ON_PHONE
def test_by_size_keeps_the_active_parameters_and_a_link_may_hold_anything(page, expect):
    page.goto("?utm_source=x#model=mixtral-8x7b&tokens=1T&gpus=64&mfu=0.4&fbclid=1&tokenz=2T")
    expect(page.locator("#brief")).to_contain_text("mixtral-8x7b on 1T tokens")
    expect(page.locator("#notice")).to_have_text(
        "Left out of the link, since the page has no such input: tokenz."
    )
    page.select_option("#model", "")
    expect(page.locator("#params")).to_have_value("46.7B")  # as Mistral publishes them
    expect(page.locator("#active_params")).to_have_value("12.9B")
    page.go_back()
    expect(page.locator("#model")).to_have_value("mixtral-8x7b")
    page.goto("?utm_source=x")
    expect(page.locator("#start-page")).to_be_visible()


@ON_DESKTOP
def test_an_upload_leaves_only_its_shape_and_the_command_is_never_stale(quick, expect, cli):
    config = {**find_preset("llama-3.1-8b").config, "_name_or_path": "/home/me/otter"}
    upload(quick, "mine.json", config)
    expect(quick.locator("#answer")).to_contain_text("8.03B parameters")
    name, plan_file = downloaded(quick, "Plan file")
    assert (name, json.loads(tomllib.loads(plan_file)["model"])["hidden_size"]) == (
        "plan.toml",
        4096,
    )

    quick.route("**/page/answer", lambda route: None)  # no further answer ever comes
    quick.fill("#tokens", "2 trillion")
    command, link = copied(quick, expect, "command"), copied(quick, expect, "link")
    assert "otter" not in plan_file + command + link
    assert "tokens=2+trillion" in link
    work = cli([*shlex.split(command)[1:], "--json"]).json["work"]
    assert (work["params"], work["tokens"]) == (8_030_261_248, 2e12)


@ON_DESKTOP
def test_a_stale_answer_never_replaces_a_newer_one(quick, expect):
    # The first reply is kept back, and is deaf to being called off, until the second is shown.
    quick.evaluate("""() => {
        const real = window.fetch;
        window.fetch = async (path, { signal, ...request }) => {
            window.fetch = real;
            const reply = await (await real(path, request)).json();
            await new Promise((resume) => (window.release = resume));
            return { ok: true, json: async () => reply };
        };
    }""")
    quick.fill("#gpus", "128")
    quick.wait_for_function("() => 'release' in window")
    quick.fill("#gpus", "256")
    expect(quick.locator("#answer .headline")).to_contain_text(days_on(256))
    quick.evaluate("() => { release(); return new Promise((next) => setTimeout(next)); }")
    assert days_on(256) in quick.inner_text("#answer .headline")


@ON_PHONE
def test_the_search_knows_everyday_words_and_text_stays_text(quick, expect):
    quick.click("#more > summary")
    for words, name in {"VRAM": "gpu_memory", "crashes": "failure_rate", "title": "name"}.items():
        quick.fill("#find", words)
        expect(quick.locator(f"#{name}")).to_be_visible()
        expect(quick.locator("#pue")).to_be_hidden()
    quick.fill("#name", HOSTILE)
    expect(quick.locator("#answer .name")).to_have_text(HOSTILE)
    quick.fill("#find", "context window")
    quick.locator("#found").get_by_role("button", name="Sequence length").click()
    expect(quick.locator("#seq_len")).to_be_focused()

    quick.click("#compare")
    quick.fill("#tokens", HOSTILE)
    expect(quick.locator("#tokens-error")).to_contain_text(HOSTILE)
    expect(quick.locator(".sides .problem")).to_contain_text(HOSTILE)
    assert (quick.locator("img").count(), quick.evaluate("window.ran")) == (0, None)
