"""Take docs/page.png again: `python docs/screenshot.py`. Needs Playwright, and chromium on PATH."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

WIDTH = 1440
SERVE = [sys.executable, "-m", "sixnd", "serve", "--port", "0"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def capture(address: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": WIDTH, "height": 1400}, device_scale_factor=1.5)
        page.goto(address)
        page.locator("#start-page").get_by_role("button", name="Pre-train").click()
        page.wait_for_selector("#chapter-pictures figure:last-child .js-plotly-plot")
        page.wait_for_timeout(500)  # for the fade to end
        charts = page.locator("#chapter-pictures").bounding_box()
        area = {"x": 0, "y": 0, "width": WIDTH, "height": charts["y"] + charts["height"] + 11}
        page.screenshot(path=Path(__file__).with_name("page.png"), clip=area)


if __name__ == "__main__":
    with subprocess.Popen(SERVE, stderr=subprocess.PIPE, text=True) as server:
        try:
            capture(re.search(r"http://\S+", server.stderr.readline())[0])
        finally:
            server.terminate()
            sys.stderr.write(server.stderr.read())
