import re

import pytest
from playwright.sync_api import expect

from tests.support.clusters import eventually
from tests.support.pages import MARKUP, address_of
from tests.support.tables import POLICY, people
from trustveil.cluster.generated import generate_ratings
from trustveil.network.identity import Credential
from trustveil.network.member_folder import OPERATOR_FILE


@pytest.fixture
def page(site, tab):
    tab.goto(address_of(site))
    expect(tab.locator(".calls")).to_be_visible()
    return tab


def ask_for(page, user):
    page.get_by_label("User", exact=True).fill(user)
    page.keyboard.press("Enter")


def pick(page, user):
    ask_for(page, user)
    expect(page.locator("#trace")).to_contain_text(f"For {user},")


def hold(page, pattern, action):
    """Do `action`, and give the first matching request that follows, which is left waiting."""
    held = []
    page.route(pattern, lambda route: held.append(route), times=1)
    action()
    eventually(lambda: page.wait_for_timeout(10) or held)
    return held[0]


def test_a_request_is_followed_and_a_stopped_node_shows(site, page):
    expect(page.locator("#health")).to_have_text("All 7 services up")
    elected = page.locator(".superpeer.active b").inner_text()
    home = site.client.user("user-1").peer
    call = page.locator(".calls tr", has_text=f"{home} → {elected}")
    expect(call).to_contain_text(re.compile(r"\d k?B.*\d k?B.*\d ms"))
    assert page.locator("#links path").count() == 4

    site.kill(elected)
    try:
        expect(page.locator("#health")).to_have_text(f"{elected} down")
        expect(page.locator(".service.down b")).to_have_text(elected)
        page.get_by_role("button", name="Ask").click()
        expect(page.locator(".superpeer.up.active")).to_be_visible()
    finally:
        site.up()
    expect(page.locator("#health")).to_have_text("All 7 services up")

    page.get_by_label("Engine").select_option("model")
    page.get_by_role("button", name="Ask").click()
    expect(page.locator("#trace")).to_contain_text("None of your other services was called")


def test_a_users_ratings_stand_beside_what_others_see(site, page):
    pick(page, "user-7")
    rated = {rating.title: rating.rating for rating in site.client.user("user-7").ratings}
    seen = {cell["title"]: cell["value"] for cell in site.client.sharing.disclosed("user-7")}
    texts = page.locator(".cells td").all_text_contents()
    assert sorted(texts[::3]) == sorted(seen)
    for title, truth, value in zip(texts[::3], texts[1::3], texts[2::3], strict=True):
        assert truth == (f"{rated[title]:g}" if title in rated else "none: decoy")
        assert float(value.replace("\N{MINUS SIGN}", "-")) == pytest.approx(seen[title], abs=0.006)
    best = [entry.title for entry in site.client.recommend("user-7", 5)]
    expect(page.locator("#by-model li")).to_have_text(best)
    expect(page.locator("#by-trust li, #by-neighbours li")).to_have_count(10)
    expect(page.locator("#budget")).to_contain_text("ε 8 of 8")


def test_an_item_is_rated_by_keyboard_alone(site, page):
    best = site.client.recommend("user-9")[3]

    def tab_to(label):
        for _ in range(25):
            page.keyboard.press("Tab")
            if page.get_by_label(label, exact=True).and_(page.locator(":focus")).count():
                return
        pytest.fail(f"the Tab key never reaches {label}")

    tab_to("User")
    page.keyboard.type("user-9\n")
    expect(page.locator("#trace")).to_contain_text("For user-9,")
    tab_to("Title or id")
    page.keyboard.type(best.title)
    tab_to("Rating")
    page.keyboard.type("4")
    tab_to("Private")
    page.keyboard.type(" \n")
    expect(page.locator("#rated")).to_contain_text("at home only")
    assert (best.item, best.title, 4, True, False) in site.client.user("user-9").ratings
    expect(page.locator("#by-model li")).to_have_text(
        [entry.title for entry in site.client.recommend("user-9", 5)]
    )


def test_a_tables_levels_holders_ledger_and_pooling_attack(site, page):
    expect(page.locator(".copy h3")).to_have_text(
        ["The true table", "auditor", "partner", "vendor"]
    )
    vendor = page.locator(".copy").last
    expect(vendor).to_contain_text("Held by newspaper")
    income = site.client.tables.read("members", "newspaper")["income"].to_pylist()
    expect(vendor.locator("tr", has_text="income").locator("td").nth(1)).to_have_text(
        str(income[0])
    )
    expect(page.get_by_role("region", name="Ledger")).to_contain_text("release")
    page.get_by_role("button", name="Run the attack").click()
    attack = page.get_by_role("region", name="The pooling attack")
    expect(attack).to_contain_text("All copies pooled")
    expect(attack).to_contain_text("One copy: vendor")
    expect(attack).to_contain_text("No copy at all")


def test_each_levels_risks_are_those_of_the_report(site, page):
    page.get_by_role("button", name="Assess the risks").click()
    rows = page.get_by_role("region", name="Each level's risks").locator("tbody tr")
    levels = site.client.tables.report("members").levels
    expect(rows.locator("td:nth-child(2)")).to_have_text([level.guarantee for level in levels])
    expect(rows.locator("td:nth-child(3)")).to_have_text([str(v.classes.smallest) for v in levels])
    expect(rows.first).to_contain_text("of the control")


def test_the_benefit_of_each_source_is_shown_with_its_interval(site, page):
    page.get_by_role("button", name="Measure the benefit").click()
    [benefit] = site.client.benefit("peer-1")
    rows = page.get_by_role("region", name="The benefit to peer-1").locator("tbody tr")
    expect(rows.locator("td:first-child")).to_have_text([row.description for row in benefit.rows])
    expect(rows.last).to_contain_text(re.compile(r"0\.\d{3} to 0\.\d{3}"))


def test_users_text_stays_text_and_nothing_comes_from_elsewhere(site, page):
    user = f"user-{MARKUP}"  # After user-1, with whom the other tests' pages must open.
    site.client.rate(user, "film-001", 5)
    pick(page, user)
    expect(page.locator(".cells td").first).to_have_text(MARKUP)
    expect(page.locator(".copy").first.locator("tr").last.locator("td")).to_have_text([MARKUP] * 3)
    assert page.locator("main img").count() == 0
    loaded = page.evaluate("performance.getEntriesByType('resource').map((entry) => entry.name)")
    origin = address_of(site).split("?")[0]
    assert loaded and all(name.startswith(origin) for name in loaded)


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    expect(page.locator(".copy")).to_have_count(4)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator(".cells").evaluate("(cells) => cells.scrollWidth <= cells.clientWidth")


def test_it_shows_private_data_only_for_the_services_in_its_credential(site, tab):
    path = site.folder("dashboard") / OPERATOR_FILE
    whole = Credential.load(path)
    home = site.client.user("user-1").peer
    other = next(s for s in whole.services if s.role == "peer" and s.name != home)
    whole.model_copy(update={"services": (other,)}).save(path)
    try:
        tab.goto(address_of(site))
        expect(tab.locator(".service", has_text=home)).to_contain_text("another member's")
        expect(tab.locator("#tables")).to_be_hidden()
        expect(tab.locator(".cells")).to_be_visible()
        ask_for(tab, "user-1")
        expect(tab.locator("#row")).to_contain_text("there is no user 'user-1'")
    finally:
        whole.save(path)


def test_a_user_who_shares_nothing_is_seen_by_nobody_and_still_recommended_to(site, page):
    site.client.sharing.choose("user-11", "none")
    pick(page, "user-11")
    assert set(page.locator(".cells td").all_text_contents()[2::3]) == {"nothing"}
    expect(page.locator(".engines li")).to_have_count(15)
    expect(page.get_by_label("Engine")).to_have_value("model")


def test_a_late_answer_about_an_earlier_user_changes_nothing(site, page):
    site.client.sharing.choose("user-12", "none")
    late = hold(page, "**/api/user?*", lambda: ask_for(page, "user-12"))
    pick(page, "user-13")
    with page.expect_request_finished(lambda request: request == late.request):
        late.continue_()
    page.wait_for_timeout(500)
    expect(page.locator("#row h3")).to_contain_text("User user-13 ")
    assert page.get_by_label("Engine").input_value() == "neighbours"


def test_a_slow_rating_is_confirmed_as_it_was_sent(page):
    pick(page, "user-14")
    page.get_by_label("Title or id").fill("film-003")
    page.get_by_label("Rating", exact=True).fill("4")
    slow = hold(page, "**/api/rate?*", page.get_by_role("button", name="Rate").click)
    page.get_by_label("Private").check()
    page.get_by_label("Title or id").fill("the next")
    pick(page, "user-15")
    slow.continue_()
    expect(page.locator("#rated")).to_contain_text("Stored for user-14. It counts at home now.")
    expect(page.get_by_label("Title or id")).to_have_value("the next")


def test_errors_are_shown_as_they_were_written(page):
    ask_for(page, "a`b")
    expect(page.locator("#row")).to_contain_text("no user 'a`b'")
    page.get_by_label("Title or id").fill("x" * 70_000)
    page.get_by_label("Rating", exact=True).fill("4")
    page.get_by_role("button", name="Rate").click()
    expect(page.locator("#rated")).to_contain_text("at most 64 KiB")


def test_a_dashboard_that_falls_silent_is_not_shown_as_healthy(site, tab):
    tab.clock.install()
    tab.goto(address_of(site))
    expect(tab.locator("#health")).to_have_text("All 7 services up")
    hold(tab, "**/api/network?*", lambda: None)
    tab.clock.pause_at(tab.evaluate("Date.now()") / 1000 + 60)
    expect(tab.locator("#health")).to_contain_text("not answering")
    tab.clock.resume()
    expect(tab.locator("#health")).to_have_text("All 7 services up")


def test_users_and_tables_appear_without_a_reload(start_cluster, tab):
    ratings, items = generate_ratings(30, 40)
    cluster = start_cluster(None, items, ratings.scale, peers=1, owner=True, dashboard=True)
    tab.goto(address_of(cluster))
    expect(tab.locator("#row")).to_contain_text("no users yet")
    expect(tab.locator("#table")).to_contain_text("no tables yet")
    cluster.client.import_ratings(ratings)
    cluster.client.tables.add("second", people(0), POLICY)
    expect(tab.locator("#row h3")).to_contain_text("User user-1 ")
    expect(tab.locator(".copy")).to_have_count(4)
    cluster.client.tables.add("first", people(1), POLICY)
    expect(tab.locator("#table-form option")).to_have_count(2)
    expect(tab.locator("#table-form select")).to_have_value("second (owner)")
