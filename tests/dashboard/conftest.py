import shutil
import tomllib
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.clusters import Cluster
from tests.support.pages import MARKUP
from trustveil.cluster.generated import TABLE_POLICY, generate_ratings, generate_table


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A trained cluster with a released table, and markup wherever users supply text."""
    ratings, items = generate_ratings(300, 80)
    items = replace(items, titles=[MARKUP, *items.titles[1:]])
    root = tmp_path_factory.mktemp("dashboard") / "cluster"
    cluster = Cluster.create(root, ratings, items, peers=3, groups=1, share="rows")
    try:
        client = cluster.up().client
        for engine in ("model", "trust", "neighbours"):
            client.train(engine)
        table = generate_table(400)
        policy = tomllib.loads(TABLE_POLICY)
        policy["columns"][MARKUP] = {"role": "keep"}
        client.tables.add("members", table.append_column(MARKUP, [[MARKUP] * 400]), policy)
        client.tables.grant("members", "newspaper", "vendor")
        client.tables.read("members", "newspaper")
        yield cluster
    finally:
        cluster.close()


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def tab(browser):
    """A blank tab. A script error or a breach of the content policy in it fails the test."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield page
    page.close()
    assert not faults
