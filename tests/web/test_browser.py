"""The page and the report, in Chromium."""

import json
import re
import tomllib

import pytest

import sixnd
from sixnd.architecture.presets import find_preset

QUICK = "#params=7B&tokens=1T&gpus=64&mfu=40%25&goodput=100%25"
HOSTILE = '</script><img src=x onerror="window.ran=1"> & {{ 7*7 }}'
FITS_WIDTH = "document.documentElement.scrollWidth <= innerWidth"


def days_on(gpus):
    return f"{6 * 7e9 * 1e12 / (gpus * 989e12 * 0.4) / 86_400:.3g} days"


@pytest.fixture
def quick(page, expect):
    """The page on a plan whose days can be worked out by hand, without the time to draw charts."""
    page.route(
        "**/plotly.min.js", lambda route: route.fulfill(body="", content_type="text/javascript")
    )
    page.goto(QUICK)
    expect(page.locator("#answer .headline")).to_contain_text(days_on(64))
    return page


def test_it_opens_on_a_worked_plan_in_any_width_and_theme(page, expect):
    page.goto("")
    plan = sixnd.plan(model="llama-3.1-70b", tokens="15T", days=60, seq_len=8192)
    expect(page.locator("#answer .headline")).to_contain_text(f"{plan.cluster.gpus:,}")
    expect(page.locator("#chapter-pictures .js-plotly-plot")).to_have_count(6)
    expect(page.locator("#chapter-layouts")).to_contain_text("Why it lost")

    curve = page.locator("[data-key=rent] .js-line").first
    expect(curve).to_have_css("stroke", "rgb(20, 99, 122)")
    page.emulate_media(color_scheme="dark")
    expect(curve).to_have_css("stroke", "rgb(98, 189, 214)")
    page.click("#theme")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 245, 241)")

    page.set_viewport_size({"width": 360, "height": 740})
    for summary in page.locator(".chapter:not([open]) > summary").element_handles():
        summary.click()
    expect(page.locator("#chapters [aria-busy=true]")).to_have_count(0)
    expect(page.locator("#chapter-site")).to_contain_text("Bill of materials")
    expect(page.locator("#chapters .problem")).to_have_count(0)
    assert page.evaluate(FITS_WIDTH)


def test_the_answer_follows_the_form_and_the_address_holds_it(quick, expect):
    quick.fill("#gpus", "128")
    expect(quick.locator("#answer .headline")).to_contain_text(days_on(128))
    quick.reload()
    expect(quick.locator("#answer .headline")).to_contain_text(days_on(128))
    quick.get_by_role("button", name="GPT-3").click()
    expect(quick.locator("#answer .headline")).to_contain_text("gpt-3-175b")
    quick.go_back()
    expect(quick.locator("#answer .headline")).to_contain_text(days_on(128))


def test_a_stale_answer_never_replaces_a_newer_one(quick, expect):
    expect(quick.locator(".chapter[open] [aria-busy=true]")).to_have_count(0)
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
    quick.evaluate("() => { release(); return new Promise((done) => setTimeout(done, 100)); }")
    assert days_on(256) in quick.inner_text("#answer .headline")


def test_by_keyboard_another_question_keeps_the_run(quick, expect):
    quick.focus("[name=question]:checked")
    quick.keyboard.press("ArrowRight")
    expect(quick.locator("#answer .headline")).to_contain_text(re.compile("can train .* (1T|99.B)"))
    expect(quick.locator("#tokens")).to_be_disabled()
    expect(quick.locator("#days")).to_have_value(days_on(64))
    quick.keyboard.press("ArrowLeft")
    expect(quick.locator("#tokens")).to_have_value("1T")
    quick.keyboard.press("Tab")
    expect(quick.get_by_label("Model", exact=True)).to_be_focused()


def test_the_budget_question_starts_from_the_rent_and_a_link_holds_it(quick, expect):
    quick.get_by_label("The best model for a budget").check()
    expect(quick.locator("#answer .headline")).to_contain_text("The best use of")
    expect(quick.locator("#budget")).to_have_value(re.compile(r"^\$\d"))
    expect(quick.locator("#gpus")).to_be_disabled()
    quick.reload()
    expect(quick.get_by_label("The best model for a budget")).to_be_checked()


def test_a_budget_frees_an_inherited_gpu_count_but_not_a_typed_one(quick, expect):
    quick.get_by_role("radio", name="GPUs").check()
    quick.reload()  # which forgets the count that was typed
    expect(quick.locator("#answer .headline")).to_contain_text("It takes")
    quick.get_by_label("Size and tokens").check()
    expect(quick.locator("#gpus")).to_have_value(re.compile(r"\d"))
    quick.fill("#budget", "$10M")
    quick.fill("#days", "90")
    expect(quick.locator("#gpus")).to_have_value("")
    plan = sixnd.plan(budget="$10M", days=90, mfu=0.4, goodput=1)
    expect(quick.locator("#answer .headline")).to_contain_text(f"of {plan.cluster.gpus:,}")

    quick.fill("#gpus", "64")
    quick.fill("#budget", "$9M")
    expect(quick.locator("#answer .headline")).to_contain_text("The best use of 64")


def test_an_error_appears_beside_its_field_even_a_folded_one(quick, expect):
    quick.goto(f"{QUICK}&pue=0.5")
    expect(quick.locator("#pue-error")).to_have_text("'0.5' is below the limit of 1.")
    expect(quick.locator("#answer")).to_have_attribute("aria-busy", "true")
    quick.locator("#problem").get_by_role("button", name="PUE").click()
    expect(quick.locator("#pue")).to_be_focused()
    quick.fill("#pue", "1.5")
    expect(quick.locator("#answer")).to_have_attribute("aria-busy", "false")
    expect(quick.locator("#pue-error")).to_be_empty()

    quick.goto(f"{QUICK}&tokenz=1T")
    expect(quick.locator("#problem")).to_contain_text("Did you mean tokens?")
    quick.goto(f"{QUICK}&model=gpt-2")
    expect(quick.locator("#params-error")).to_contain_text("Give one of them")


def test_two_scenarios_compare_and_a_link_holds_both(quick, expect):
    quick.click("#compare")
    quick.fill("#gpus", "128")
    row = quick.locator("#comparison tr", has=quick.get_by_role("cell", name="Time", exact=True))
    cells = ["Time", days_on(64), days_on(128), "\N{MINUS SIGN}50%"]
    expect(row.locator("td")).to_have_text(cells)
    quick.reload()
    expect(row.locator("td")).to_have_text(cells)
    expect(quick.locator("#gpus")).to_have_value("64")


def test_a_config_uploads_and_files_download(quick, expect):
    named = {**find_preset("llama-3.1-8b").config, "_name_or_path": "/home/me/<b>Otter"}
    config = json.dumps(named).encode()
    file = {"name": "config.json", "mimeType": "application/json", "buffer": config}
    quick.set_input_files("#file", file)
    expect(quick.locator("#answer")).to_contain_text("8.03B parameters")
    expect(quick.locator("#model option:checked")).to_have_text("<b>Otter")

    def download(label):
        quick.get_by_text("Download").click()
        with quick.expect_download() as started:
            quick.get_by_role("button", name=label).click()
        return started.value.suggested_filename, started.value.path().read_text()

    name, text = download("Plan file")
    assert (name, json.loads(tomllib.loads(text)["model"])) == ("plan.toml", json.loads(config))
    name, text = download("Slurm")
    assert (name, "#SBATCH" in text) == ("train.sbatch", True)
    expect(quick.locator("#toast")).to_contain_text("Megatron")


def test_users_text_stays_text_on_the_page(quick, expect):
    quick.click("#more > summary")
    quick.fill("#find", "title")
    quick.fill("#name", HOSTILE)
    expect(quick.locator("#answer .name")).to_have_text(HOSTILE)
    quick.click("#compare")
    quick.fill("#name", "other")
    expect(quick.locator("#comparison")).to_contain_text(HOSTILE)
    quick.fill("#tokens", HOSTILE)
    expect(quick.locator("#tokens-error")).to_contain_text(HOSTILE)
    expect(quick.locator("#comparison .problem")).to_contain_text(HOSTILE)
    assert quick.locator("img").count() == 0
    assert quick.evaluate("window.ran") is None


def test_the_report_draws_offline_prints_and_keeps_text_as_text(page, expect, tmp_path):
    link = '<a href="x">link</a>'
    phases = [{"name": link, "tokens": "10B"}]
    report = tmp_path / "plan.html"
    inputs = {"name": HOSTILE, "model": "llama-3.1-8b", "gpus": 16, "phases": phases}
    sixnd.save(sixnd.plan(inputs), report)
    page.context.set_offline(True)
    page.emulate_media(color_scheme="dark")
    page.goto(report.as_uri())
    expect(page.locator(".js-plotly-plot")).to_have_count(5)
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(page.locator("[data-key=phases] .ytick")).to_have_text(link)
    assert page.locator("img, a[href=x], svg a").count() == 0

    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate(FITS_WIDTH)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    bar = page.locator("[data-key=phases] .point path")
    assert bar.evaluate("bar => getComputedStyle(bar).fill") == "rgb(20, 99, 122)"
