"""One browser and one server of each kind for all the page's tests."""

import os
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.browser import NOT_INSTALLED, find_chromium, launched
from tests.web.page import Page

expect.set_options(timeout=20_000)


def pytest_collection_modifyitems(items):
    """Playwright keeps an event loop running, beside which `asyncio.run` fails: so it goes last."""
    items.sort(key=lambda item: "browser" in item.fixturenames)


@pytest.fixture(scope="session")
def browser():
    if not find_chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(NOT_INSTALLED)
    with launched() as browser:
        yield browser


@pytest.fixture(scope="session")
def sites(tmp_path_factory):
    """Two replicas on one database: `open` runs as `make serve` does, and `keyed` needs keys."""
    from renalcast.api.app import create_app
    from renalcast.api.settings import Settings
    from tests.servers import new_key, served

    url = f"sqlite:///{tmp_path_factory.mktemp('page') / 'renalcast.sqlite'}"
    keys = {scope: new_key(url, scope, scope) for scope in ("forecast", "audit")}
    apps = [create_app(Settings(database_url=url, no_auth=is_open)) for is_open in (True, False)]
    with ExitStack() as stack:
        open_url, keyed_url = (stack.enter_context(served(app)) for app in apps)
        yield SimpleNamespace(open=open_url, keyed=keyed_url, keys=keys, open_app=apps[0])


@pytest.fixture(scope="session")
def context(browser):
    """Not on UTC, so that a slip between local and universal time shows."""
    return browser.new_context(timezone_id="Europe/Berlin", viewport={"width": 1440, "height": 900})


@pytest.fixture
def blank(context):
    """A new tab. Any script error, breach of the policy or outside request fails the test."""
    page = Page(context.new_page())
    yield page
    page.tab.close()
    assert page.faults == []


@pytest.fixture(scope="module")
def loaded(context, sites):
    page = Page(context.new_page()).visit(sites.open)
    yield page
    page.tab.close()


@pytest.fixture
def page(loaded):
    """The page, on its first synthetic patient. The tab is shared, as loading it is slow."""
    loaded.tab.unroute_all()
    loaded.choose("crrt-dependent", "On CRRT and dependent")
    yield loaded
    faults, loaded.faults = loaded.faults, []
    assert faults == []
