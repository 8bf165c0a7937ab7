"""What the browser tests do to the page, and read from it."""

import json
from urllib.parse import parse_qsl

import pytest

VIEWPORTS = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 360, "height": 740}}
# For a test that one width suffices for. The others run at both.
ON_DESKTOP, ON_PHONE = (pytest.mark.parametrize("screen", [name]) for name in VIEWPORTS)

HOSTILE = '</script><img src=x onerror="window.ran=1"> & {{ 7*7 }}'
QUICK = "#params=7B&tokens=1T&gpus=64&mfu=40%25&goodput=100%25"
FITS_WIDTH = "document.documentElement.scrollWidth <= innerWidth"


def days_on(gpus):
    """Of QUICK, by hand."""
    return f"{6 * 7e9 * 1e12 / (gpus * 989e12 * 0.4) / 86_400:.3g} days"


def address_of(page):
    return dict(parse_qsl(page.evaluate("location.hash.slice(1)")))


def ask(page, question):
    page.get_by_role("radio", name=question, exact=True).check()


def from_menu(page, menu, item):
    page.get_by_text(menu, exact=True).click()
    page.get_by_role("button", name=item).first.click()


def copied(page, expect, what):
    from_menu(page, "Share", f"Copy {what}")
    expect(page.locator("#toast")).to_contain_text(f"Copied the {what}")
    return page.evaluate("navigator.clipboard.readText()")


def downloaded(page, item):
    with page.expect_download() as started:
        from_menu(page, "Download", item)
    return started.value.suggested_filename, started.value.path().read_text()


def upload(page, name, content):
    text = content if isinstance(content, str) else json.dumps(content)
    page.set_input_files("#file", {"name": name, "mimeType": "text/plain", "buffer": text.encode()})
