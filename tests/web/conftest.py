import os
import shutil
import socket
import threading

import pytest
import uvicorn
from fastapi.testclient import TestClient

from sixnd.web.server import application

_QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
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


@pytest.fixture(scope="module")
def browser():
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        give_up("there is no chromium on PATH")
    try:
        from playwright.sync_api import expect, sync_playwright
    except ImportError:
        give_up("playwright is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_QUIET_BROWSER)


@pytest.fixture(scope="module")
def expect(browser):
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def page(browser, address):
    """A tab that fails its test on a script error, a blocked resource or a request elsewhere."""
    faults = []

    def is_elsewhere(url):
        return not url.startswith((address, "file:", "blob:", "data:"))

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    def note(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    with browser.new_context(base_url=address, viewport={"width": 1280, "height": 800}) as context:
        context.route(is_elsewhere, refuse)
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("console", note)
        yield tab
    assert faults == []
