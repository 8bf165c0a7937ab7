import json
import re
import tomllib
from html.parser import HTMLParser
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from plotly.graph_objects import Figure

import sixnd
from sixnd.architecture.presets import find_preset
from sixnd.reporting import html_report, markdown_report
from sixnd.units import GIB, USD
from sixnd.views.charts.plan import memory
from sixnd.views.reports.briefing import briefing, question

RUN = {"model": "llama-3.1-8b", "tokens": "1T", "gpus": 64, "days": 40}
FOUNDER = Path(__file__).parents[2] / "examples" / "founder.toml"
HOSTILE = "</title></pre><script>alert(1)</script> [a](b) ![c](d) *e* | ``` {{ 7*7 }}"


class Parsed(HTMLParser):
    """A page's tags with their attributes, and the text that a reader sees."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if not self.cdata_elem or self.cdata_elem == "title":
            self.text += data

    def count(self, *names):
        return sum(tag in names for tag, _ in self.tags)

    @property
    def figures(self):
        keys = [each["data-key"] for _, each in self.tags if "data-key" in each]
        figures = [each["data-figure"] for _, each in self.tags if "data-figure" in each]
        return dict(zip(keys, map(json.loads, figures), strict=True))


def rendered(markdown):
    return Parsed(MarkdownIt().enable("table").render(markdown))


@pytest.fixture(scope="module")
def plan():
    return sixnd.plan(**RUN)


@pytest.fixture(scope="module")
def report(plan):
    return Parsed(html_report(plan))


def test_the_report_needs_no_other_file(report):
    links = [each[name] for _, each in report.tags for name in ("src", "href") if name in each]
    assert links
    assert all(link.startswith(("#", "data:")) for link in links)


def test_both_reports_give_every_assumption_with_its_source_and_every_note(plan, report):
    sentences = [*plan.notes, *(assumption.source for assumption in plan.assumptions)]
    for text in (report.text, rendered(markdown_report(plan)).text):
        assert all(assumption.label in text for assumption in plan.assumptions)
        assert all(words in text for each in sentences for words in re.split(r"--[\w-]+", each))
        assert plan.job.machine.gpu.rent.date in text


def test_the_first_page_answers_a_board_and_leaves_the_engineering_for_later():
    plan = sixnd.plan(FOUNDER)
    html, markdown = html_report(plan), markdown_report(plan)
    for first, whole in (
        (Parsed(html.partition("<nav")[0]).text, html),
        (rendered(markdown.partition("## Finish")[0]).text, markdown),
    ):
        assert "best model that we can train for $10M in 90 days at 90% confidence?" in first
        assert "sized so that 90% of runs fit" in first
        assert f"use only {USD.show(plan.cost.rental_usd)} and" in first
        assert f"{USD.show(plan.verdict.margin_usd)} to spare" in first
        assert "serve 20T tokens" in first
        assert "Rent or buy? Rent, on this budget" in first
        for jargon in ("ZeRO", "MFU", "micro-batch"):
            assert jargon not in first
            assert jargon in whole


@pytest.mark.parametrize(
    ("inputs", "asked"),
    [
        ({"tokens": "1T", "days": 40}, "How many GPUs train gpt-2 on 1T tokens in 40 days?"),
        ({"tokens": "1T"}, "Which cluster should train gpt-2 on 1T tokens?"),
        ({"budget": "$5k"}, "On how many tokens can we train gpt-2 for $5,000?"),
        (
            {"tokens": "1T", "gpus": 8, "days": 2},
            "Can we train gpt-2 on 1T tokens with 8 x H100 SXM5 in 2 days?",
        ),
    ],
)
def test_the_question_is_put_as_it_was_asked(inputs, asked):
    assert question(sixnd.plan(model="gpt-2", mfu=0.4, **inputs)) == asked


@pytest.mark.parametrize(
    ("inputs", "advice"),
    [
        ({"price_per_gpu_hour": 0.1}, "Rent"),
        ({"price_per_gpu_hour": 5, "utilization": "5%"}, "Rent"),
        ({"price_per_gpu_hour": 5, "budget": "$500k"}, "Rent, on this budget"),
        ({"price_per_gpu_hour": 5}, "Buy only if more runs will follow"),
    ],
)
def test_rent_or_buy_follows_the_price_the_use_and_the_budget(inputs, advice):
    assert briefing(sixnd.plan(RUN | {"mfu": 0.4} | inputs))[-1].title == f"Rent or buy? {advice}"


def test_a_broken_limit_is_not_called_a_reserve():
    plan = sixnd.plan(RUN | {"mfu": 0.4, "budget": "$1k", "confidence": "90%"})
    table, paragraph = briefing(plan)[0].parts
    assert table.rows[0][-1] == f"{USD.show(-plan.verdict.margin_usd)} over"
    assert "90% of runs" not in paragraph.text


def test_the_html_report_names_inputs_as_the_page_does_but_keeps_the_plan_file():
    text = Parsed(html_report(sixnd.plan(RUN | {"name": "a --days b", "mfu": 0.4}))).text
    assert "Put your quote in Rent per GPU-hour." in text
    assert 'name = "a --days b"' in text
    assert set(re.findall(r"--[a-z-]+", text)) == {"--days"}


def test_the_budget_has_no_label_for_the_rent_curve_to_cross():
    report = Parsed(html_report(sixnd.plan(budget="10M", days=90, gpu="b200", mfu=0.4)))
    layout = report.figures["rent"]["layout"]
    assert ([line["y0"] for line in layout["shapes"]], layout["annotations"]) == ([1e7], [])
    assert "Budget, $10M" in report.text


def test_the_charts_show_the_plans_own_figures(plan, report):
    traces = {key: figure["data"] for key, figure in report.figures.items()}
    assert (traces["days"][-1]["x"], traces["days"][-1]["y"]) == ([64], [plan.schedule.days])
    assert traces["rent"][-1]["y"] == [plan.cost.rental_usd]
    assert sum(traces["step"][0]["x"]) == pytest.approx(1, abs=0.005)
    piped = sixnd.plan(**RUN, pp=2)
    stages = zip(*(part["y"] for part in memory(piped).figure["data"]), strict=True)
    assert max(map(sum, stages)) * GIB == pytest.approx(piped.memory.peak_bytes)
    whole = sixnd.plan(**RUN, pp=1)
    assert sum(memory(whole).figure["data"][0]["x"]) * GIB == pytest.approx(whole.memory.peak_bytes)
    assert traces["finish"][0]["y"] == list(plan.finish.histogram_shares)
    rented, owned, even = traces["buy"]
    for share, owned_usd in zip(owned["x"], owned["y"], strict=True):
        assert (owned_usd < rented["y"][0]) == (share > even["x"][0])


def test_plotly_accepts_every_figure(report):
    for figure in report.figures.values():
        assert len(Figure(figure).data) == len(figure["data"])


def test_the_inputs_in_a_report_plan_the_same_run(plan):
    (block,) = [each for each in MarkdownIt().parse(markdown_report(plan)) if each.type == "fence"]
    assert sixnd.plan(tomllib.loads(block.content)).schedule == plan.schedule


@pytest.mark.parametrize("phases", [[], [{"name": HOSTILE, "runs": 2}]])
def test_users_text_stays_text(phases):
    result = sixnd.plan(RUN | {"name": HOSTILE, "mfu": 0.4, "phases": phases})
    html, markdown = Parsed(html_report(result)), rendered(markdown_report(result))
    assert html.count("script") == 2  # Plotly, and what draws with it
    assert markdown.count("script", "a", "img", "em") == 0
    assert markdown.count("pre") == 1
    assert markdown.text.startswith(HOSTILE)
    assert html.text.count(HOSTILE) >= 3


def test_a_models_name_stays_text(tmp_path):
    config = tmp_path / "<img src=x> *b*.json"
    config.write_text(json.dumps(dict(find_preset("gpt-2").config)))
    plan = sixnd.plan(model=config, gpus=1, mfu=0.3)
    for page in (Parsed(html_report(plan)), rendered(markdown_report(plan))):
        assert "Training <img src=x> *b* on" in page.text
        assert page.count("img", "em") == 0


def test_a_grant_request_has_its_hours():
    phases = [{"name": "trials", "runs": 3}]
    inputs = {"params": "1B", "tokens": "1T", "gpus": 8, "mfu": 0.5, "goodput": 1}
    markdown = markdown_report(sixnd.plan(inputs | {"phases": phases}))
    gpu_hours = 3 * 6 * 1e9 * 1e12 / (0.5 * 989e12) / 3600
    total = next(line for line in markdown.splitlines() if line.startswith("| Total"))
    assert f"| {round(gpu_hours, -2):,.0f} |" in total
