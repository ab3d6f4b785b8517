"""Opens pages in a real Chromium, the one on PATH or the one that $CHROMIUM names."""

import atexit
import os
import shutil
from contextlib import contextmanager
from functools import cache

from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")


@cache
def _browser():
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)
    assert program, "The page tests need Chromium: install it (apt-get install chromium), or set CHROMIUM to its path."
    playwright = sync_playwright().start()
    atexit.register(playwright.stop)
    return playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@contextmanager
def opened(path, width=1280, **options):
    """The page, offline. Fails if it logs an error, opens a dialog or asks for any other file."""
    address, faults = path.resolve().as_uri(), []
    with _browser().new_context(offline=True, viewport={"width": width, "height": 900}, **options) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text) if message.type == "error" else None)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: faults.append(request.url) if request.url != address else None)
        page.goto(address)
        yield page
    assert not faults
