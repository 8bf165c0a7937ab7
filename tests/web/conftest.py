import os
import shutil
import socket
import threading

import pytest
import uvicorn
from fastapi.testclient import TestClient
from web_page import VIEWPORTS

from sixnd.web.server import application

_QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="session")
def client():
    return TestClient(application())


@pytest.fixture(scope="session")
def address():
    """A real server, in this process so that a test can change what it does."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(application("127.0.0.1"), log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        server.should_exit = True
        thread.join(10)


@pytest.fixture(scope="session")
def browser():
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        give_up("there is no chromium on PATH")
    try:
        from playwright.sync_api import expect, sync_playwright
    except ImportError:
        give_up("playwright is not installed")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET_BROWSER)


@pytest.fixture(scope="session")
def expect(browser):
    from playwright.sync_api import expect

    return expect


@pytest.fixture(scope="session")
def tab(browser, address):
    """One for all tests, since a new one takes longer than most of them."""
    with browser.new_context(base_url=address, reduced_motion="reduce") as context:
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        context.set_default_timeout(60_000)
        # The chapters start folded, which saves the time to plan and draw them.
        context.add_init_script(
            """addEventListener("DOMContentLoaded", () => {
                for (const each of document.querySelectorAll("details.chapter")) each.open = false;
            })"""
        )
        yield context.new_page()


@pytest.fixture(params=VIEWPORTS)
def screen(request):
    return request.param


@pytest.fixture
def page(tab, screen):
    """Fails its test on a script error, or on anything that the page's own policy blocks."""
    faults = []

    def note(event):
        is_logged = hasattr(event, "text")
        if not is_logged or "Content Security Policy" in event.text:
            faults.append(str(event))

    tab.set_viewport_size(VIEWPORTS[screen])
    for event in ("pageerror", "console"):
        tab.on(event, note)
    yield tab
    for event in ("pageerror", "console"):
        tab.remove_listener(event, note)
    tab.unroute_all(behavior="ignoreErrors")
    tab.emulate_media(color_scheme="light")
    tab.evaluate("location.protocol === 'http:' && sessionStorage.clear()")
    tab.goto("about:blank")
    assert faults == []
