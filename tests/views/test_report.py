import json
import tomllib
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from plotly.graph_objects import Figure

import sixnd
from sixnd.architecture.presets import find_preset
from sixnd.units import GIB
from sixnd.views.report import html_report, markdown_report

RUN = {"model": "llama-3.1-8b", "tokens": "1T", "gpus": 64, "days": 40}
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
    for text in (report.text, rendered(markdown_report(plan)).text):
        for assumption in plan.assumptions:
            assert assumption.label in text
            assert assumption.source in text
        assert all(note in text for note in plan.notes)
        assert plan.job.machine.gpu.rent.date in text


def test_the_charts_show_the_plans_own_figures(plan, report):
    traces = {key: figure["data"] for key, figure in report.figures.items()}
    assert (traces["days"][-1]["x"], traces["days"][-1]["y"]) == ([64], [plan.schedule.days])
    assert traces["rent"][-1]["y"] == [plan.cost.rental_usd]
    assert sum(traces["step"][0]["x"]) == pytest.approx(1, abs=0.005)
    stages = zip(*(part["y"] for part in traces["memory"]), strict=True)
    assert max(map(sum, stages)) * GIB == pytest.approx(plan.memory.peak_bytes)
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
