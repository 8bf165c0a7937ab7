"""In Chromium, at desktop and phone width: each job's answer, and bad news where it is seen."""

import re
from pathlib import Path

from web_page import (
    FITS_WIDTH,
    HOSTILE,
    ON_DESKTOP,
    ON_PHONE,
    QUICK,
    address_of,
    ask,
    days_on,
    downloaded,
    upload,
)

import sixnd

ROOT = Path(__file__).parents[2]
PLACES = """() => [...document.querySelectorAll("#in-view .field")].map(
    (field) => field.getBoundingClientRect().top)"""
UNFOLD = "(folds) => document.querySelectorAll(folds).forEach((fold) => (fold.open = true))"
OVERPRINTED = """() => [...document.querySelectorAll(".js-plotly-plot")].flatMap((plot) => {
    const texts = [...plot.querySelectorAll("text")].filter((text) => text.textContent);
    const level = texts.filter((text) => !text.getAttribute("transform")?.includes("rotate(30"));
    const frame = plot.getBoundingClientRect();
    return level.filter((one) => {
        const a = one.getBoundingClientRect();
        return a.left < frame.left - 8 || a.right > frame.right + 8 || level.some((other) => {
            const b = other.getBoundingClientRect();
            return one !== other && a.left < b.right - 1 && b.left < a.right - 1
                && a.top < b.bottom - 2 && b.top < a.bottom - 2;
        });
    }).map((text) => text.textContent);
})"""


def seen(page, expect, words):
    """The words are on the screen, in the answer or in the strip that stands in for it."""
    places = page.locator("#brief, #problem, #answer > .headline").filter(has_text=words)
    expect(places.locator("visible=true").first).to_be_in_viewport()


def test_it_opens_on_a_choice_and_a_fine_tune_goes_from_too_large_to_a_machine(page, expect):
    page.goto("")
    assert (address_of(page), page.locator("#form").is_visible()) == ({}, False)
    page.locator("#start-page").get_by_role("button", name="Fine-tune").click()
    expect(page.locator("#examples")).to_be_visible()
    for foreign in ("#tokens", "#budget", "#mfu", "[name=question]"):
        expect(page.locator(foreign).first).to_be_hidden()

    page.select_option("#method", "full")
    seen(page, expect, "nothing fits on 1")
    page.get_by_role("button", name="Method qlora").click()
    expect(page.locator("#method")).to_have_value("qlora")
    page.evaluate(UNFOLD, "#chapter-pictures, #chapter-rent")
    expect(page.locator("#chapter-pictures .js-plotly-plot")).to_have_count(3)
    expect(page.locator("#chapter-rent [aria-busy=false] .js-plotly-plot")).to_have_count(1)
    expect(page.locator("#chapter-site")).to_be_hidden()
    assert (page.evaluate(OVERPRINTED), page.evaluate(FITS_WIDTH)) == ([], True)

    offer = page.locator("#chapter-rent tbody tr").first
    machine, *_, time, _, _ = offer.locator("td").all_inner_texts()
    offer.get_by_role("button").click()
    expect(page.locator("#answer .headline")).to_contain_text(f"takes {time}")
    assert (address_of(page)["machine"], "gpu" in address_of(page)) == (machine, False)


@ON_DESKTOP  # where three charts in a row are narrower than on a phone
def test_a_pre_training_plan_draws_every_chapter_and_its_links_lead_somewhere(page, expect):
    page.goto("#budget=$300k&days=30&gpu=h100-sxm")
    expect(page.locator("#answer .headline")).to_contain_text("The best use of")
    page.evaluate(UNFOLD, ".chapter:not(#chapter-rent, #chapter-accuracy), #answer details")
    expect(page.locator(".js-plotly-plot")).to_have_count(8)
    expect(page.locator(".chapter[open] [aria-busy=true], #chapters .problem")).to_have_count(0)
    assert (page.evaluate(OVERPRINTED), page.evaluate(FITS_WIDTH)) == ([], True)

    expect(page.locator("#answer")).to_contain_text("Give Model for yours")
    reached = page.evaluate("""() => [...document.querySelectorAll("#answer .link")].map((link) => {
        document.activeElement.blur();
        link.click();
        return document.activeElement.matches(".field [name]");
    })""")
    assert set(reached) == {True}

    curve = page.locator("[data-key=rent] .js-line").first
    expect(curve).to_have_css("stroke", "rgb(20, 99, 122)")
    page.emulate_media(color_scheme="dark")
    expect(curve).to_have_css("stroke", "rgb(98, 189, 214)")


def test_bad_news_is_on_screen_while_the_form_holds_still(page, expect):
    page.goto(QUICK)
    seen(page, expect, days_on(64))
    ask(page, "GPUs")
    page.fill("#days", "30")
    seen(page, expect, "It takes")
    places = page.evaluate(PLACES)
    for days, news in {"soon": "cannot read 'soon'", "10s": "no cluster finishes in 10 s"}.items():
        page.fill("#days", days)
        seen(page, expect, news)
        assert page.evaluate(PLACES) == places
    assert "only the nearest plan" in downloaded(page, "Summary")[1]

    page.goto(f"{QUICK}&pue=0.5")
    page.locator("#problem").get_by_role("button", name="PUE").click()
    expect(page.locator("#pue")).to_be_focused()
    expect(page.get_by_text("'0.5' is below the limit of 1.", exact=True)).to_be_in_viewport()
    page.goto(QUICK.replace("7B", "700B"))
    page.locator("footer").scroll_into_view_if_needed()
    seen(page, expect, "It does not fit")


@ON_PHONE
def test_a_failed_request_can_be_tried_again(page, expect):
    page.route("**/page/answer", lambda route: route.abort(), times=1)
    page.goto(QUICK)
    seen(page, expect, "The server does not answer")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#answer .headline")).to_contain_text(days_on(64))

    page.route("**/page/download/*", lambda route: route.fulfill(status=500), times=1)
    page.get_by_text("Download", exact=True).click()
    page.get_by_role("button", name="Plan file").click()
    with page.expect_download() as started:
        page.get_by_role("button", name="Try again").click()
    assert "gpus = 64" in started.value.path().read_text()


@ON_PHONE
def test_a_pasted_config_is_checked_and_a_dropped_log_is_tracked(page, expect):
    page.goto("")
    config = (ROOT / "tests/configs/cases/axolotl-qlora/qlora.yml").read_text()
    page.evaluate("(text) => navigator.clipboard.writeText(text)", config)
    page.keyboard.press("ControlOrMeta+V")
    seen(page, expect, "It fits")
    page.fill("#examples", "2k")
    seen(page, expect, "2,000 examples")
    page.reload()
    seen(page, expect, "2,000 examples")
    assert (address_of(page), page.evaluate(FITS_WIDTH)) == (
        {"job": "check", "examples": "2k"},
        True,
    )
    page.get_by_role("button", name="Open as a plan").click()
    expect(page.locator("#method")).to_have_value("qlora")

    files = page.evaluate_handle(
        """(text) => {
            const files = new DataTransfer();
            files.items.add(new File([text], "train.log"));
            return files;
        }""",
        (ROOT / "examples/logs/megatron.log").read_text(),
    )
    page.dispatch_event("body", "drop", {"dataTransfer": files})
    seen(page, expect, "Training runs at")
    upload(page, "plan.toml", 'gpu = "h100"\nmodel = "llama-3.1-70b"\ngpus = 512\ndays = 1\n')
    seen(page, expect, "The deadline is missed")
    for name in ("plan.toml", "train.log"):
        page.get_by_label(f"Remove {name}").click()
    seen(page, expect, "Drop a run's log")


@ON_PHONE
def test_the_report_draws_offline_prints_and_keeps_text_as_text(page, expect, tmp_path):
    link = '<a href="x">link</a>'
    phases = [{"name": link, "tokens": "10B"}]
    inputs = {"name": HOSTILE, "model": "llama-3.1-8b", "gpus": 16, "mfu": 0.4, "phases": phases}
    sixnd.save(sixnd.plan(inputs), tmp_path / "plan.html")
    page.emulate_media(color_scheme="dark")
    page.goto((tmp_path / "plan.html").as_uri())
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(page.locator("[data-key=phases] .annotation").first).to_have_text(link)
    assert (page.locator("img, a[href=x], svg a").count(), page.evaluate(FITS_WIDTH)) == (0, True)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    bar = page.locator("[data-key=phases] .point path")
    assert bar.evaluate("bar => getComputedStyle(bar).fill") == "rgb(20, 99, 122)"


@ON_DESKTOP
def test_the_fullest_brief_prints_on_one_page(page, tmp_path):
    plan = sixnd.plan(ROOT / "examples/founder.toml", power_mw=5, name="A long title " * 5)
    sixnd.save(plan, tmp_path / "board.brief.html")
    page.goto((tmp_path / "board.brief.html").as_uri())
    page.emulate_media(media="print")
    spills = "(parts) => parts.filter((part) => part.scrollWidth > part.clientWidth + 1).length"
    assert page.locator(".opening section").evaluate_all(spills) == 0
    page.emulate_media(media="null")
    for paper in ("Letter", "A4"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1
