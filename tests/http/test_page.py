"""The page in Chromium, against a real gateway."""

import re
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import polars as pl
import pytest
from playwright.sync_api import Error, expect, sync_playwright

from muse_jobs import Seeker
from tests.deploy.tools import missing
from tests.first_day import market
from tests.first_day.conftest import plain_model  # noqa: F401
from tests.server.harness import Cluster, attempt, eventually, ids_of
from tests.support import write_shards

pytestmark = pytest.mark.slow

TOKEN, READER = "every-scope-0123456789", "only-reads-0123456789"
MARKUP = "<img src=x onerror=document.title='owned'><script>document.title='owned'</script>"
HOSTILE = {"ad_id": '"><i>', "title": f"Grutier {MARKUP}", "text": f"</p>{MARKUP}" + "x" * 300}
HOSTILE |= {"employer": "<b>Levage</b>", "place": "Lyon", "region": "south", "wage": 15.5}
_OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"


@pytest.fixture(scope="module")
def site(plain_model, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("site")
    ads = pl.concat([market.ads(), pl.DataFrame([HOSTILE])], how="diagonal")
    (tokens := folder / "tokens.toml").write_text(
        f'all = {{ token = "{TOKEN}", scopes = ["read", "write", "seekers", "admin"] }}\n'
        f'reader = {{ token = "{READER}", scopes = ["read"] }}'
    )
    shards, database = write_shards(plain_model, ads, folder / "shards"), folder / "muse.sqlite"
    with Cluster(plain_model, shards, database) as cluster:
        north = cluster.shard_server("--shard=north")
        others = cluster.shard_server("--shard=south", "--shard=_anywhere")
        gateway = cluster.gateway([north, others], "--http-port=0", f"--tokens={tokens}")
        url, client = gateway.url, cluster.client(gateway, token=TOKEN)
        baker = Seeker(seeker_id="s1", title="Boulanger", place="Lyon", wage=14, text=MARKUP)
        client.upsert_seekers([baker])
        eventually(lambda: attempt(client.recommend, Seeker(), require_complete=True))
        yield SimpleNamespace(url=url, client=client, database=database, north=north)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or missing("Chromium")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program, args=_OFFLINE)) as started,
    ):
        expect.set_options(timeout=30_000)
        yield started


@pytest.fixture
def visit(browser, site):
    """Opens the page, and gives it a token. It must load nothing from elsewhere, and not fail."""
    pages, faults = [], []

    def open_page(token=TOKEN, **options):
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        page.on("request", lambda sent: sent.url.startswith(site.url) or faults.append(sent.url))
        page.goto(site.url)
        give_token(page, "This server needs a token.", token)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


def give_token(page, prompt, token):
    expect(page.get_by_label(prompt)).to_be_focused()
    page.keyboard.type(token)
    page.keyboard.press("Enter")
    settle(page)


def settle(page):
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")
    settle(page)


def search(page, query):
    enter(page, "What a seeker would type", query)


def shown(within):
    return [each.get_attribute("data-ad") for each in within.locator(".match").all()]


def events(site):
    with closing(sqlite3.connect(site.database)) as connection:
        return connection.execute("SELECT seeker_id, ad_id, position FROM events").fetchall()


def test_markup_stays_text_wherever_it_is_shown(visit):
    search(page := visit(), "grutier Lyon")
    card = page.locator(".match")
    expect(card.get_by_role("heading")).to_have_text(HOSTILE["title"])
    expect(card.locator(".facts bdi")).to_have_text(
        ["<b>Levage</b>", "Lyon", "0 km", "15.50 an hour"]
    )
    card.get_by_text("Text and score").click()
    expect(card.get_by_text(HOSTILE["text"], exact=True)).to_be_visible()
    card.get_by_role("button", name="Similar").click()
    expect(page.get_by_role("heading", name=f"Ads like {HOSTILE['title']}")).to_be_focused()
    assert len(shown(page)) > 1 and HOSTILE["ad_id"] not in shown(page)
    enter(page, "Stored seeker's id", "s1")
    expect(page.locator("#stored")).to_contain_text(MARKUP)
    assert page.locator("main :is(img, script, b, i), aside :is(img, script)").count() == 0
    assert page.title() == "MUSE"
    # The policy would stop a slip of the page's own.
    with pytest.raises(Error, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")


def test_each_part_that_was_understood_can_be_removed_by_keyboard(visit, site):
    search(page := visit(), "boulanger à Lyon CDD")
    expect(page.locator(".chip")).to_have_text(
        ["wordsboulanger", "placeLyon, 30 km", "contractCDD"]
    )
    assert shown(page) == ["baker-vienne"]
    for part, left in (("contract CDD", "boulanger à Lyon"), ("words boulanger", "à Lyon")):
        page.get_by_role("button", name=f"Remove {part}").press("Enter")
        expect(page.locator("#query")).to_have_value(left)
        expect(page.locator("#query")).to_be_focused()
        settle(page)
        assert shown(page) == ids_of(site.client.recommend(query=left))


def test_a_typed_seeker_gets_reasons_a_plot_filters_and_more_pages(visit, site):
    page, seeker = visit(), Seeker(title="Boulanger", latitude=45.76, longitude=4.84, wage=14)
    for label, text in (
        ("Job wanted", "Boulanger"),
        ("Place", "45.76, 4.84"),
        ("Hourly pay", "14"),
    ):
        enter(page, label, text)
    poor = page.locator("[data-ad=baker-lyon] .missed")
    expect(poor).to_have_text("It pays less than the 14.00 an hour that they ask.")
    expect(page.locator("figcaption")).to_contain_text("around the seeker")
    page.get_by_role("button", name="More matches").click()
    expect(page.locator(".match").nth(10)).to_be_focused()
    assert shown(page) == ids_of(site.client.recommend(seeker, page_size=20))
    page.get_by_text("Filters", exact=True).click()
    enter(page, "Contracts", "cdd, none")
    assert shown(page) == ["baker-vienne"]


def test_looking_records_nothing_and_applying_or_dismissing_changes_the_list(visit, site):
    enter(page := visit(), "Stored seeker's id", "s1")
    page.get_by_label("Compare with").select_option("preferences")
    expect(page.locator(".list")).to_have_count(2)
    settle(page)
    for own, ranker in zip(page.locator(".list").all(), ("", "preferences"), strict=True):
        assert shown(own) == ids_of(site.client.recommend(seeker_id="s1", ranker=ranker))
    expect(page.locator(".elsewhere").first).to_contain_text("in the other list")
    page.get_by_text("Score", exact=True).first.click()
    assert events(site) == []

    acted = []
    for action, news in (("Apply", "an application"), ("Dismiss", "a dismissal")):
        acted.append(("s1", shown(page)[1], 2))
        page.locator(".match").nth(1).get_by_role("button", name=action).press("Enter")
        expect(page.locator("#news")).to_contain_text(f"Recorded {news}")
        expect(page.locator(".match").nth(1)).to_be_focused()
        assert acted[-1][1] not in shown(page)
    assert sorted(events(site)) == sorted(acted)


def test_a_hasty_click_records_nothing_that_was_not_meant(visit, site):
    site.client.upsert_seekers([Seeker(seeker_id=name, place="Lyon") for name in ("s2", "s3")])
    enter(page := visit(), "Stored seeker's id", "s2")
    expect(page.locator("#stored")).to_contain_text("Lyon")
    before, first, dismiss = (
        events(site),
        shown(page)[0],
        page.get_by_role("button", name="Dismiss"),
    )
    dismiss.first.click()
    expect(page.locator("#news")).to_contain_text("Recorded")
    settle(page)
    dismiss.first.dispatch_event("click", {"detail": 2})
    page.get_by_label("Stored seeker's id").fill("s3")
    dismiss.first.click(delay=100)
    expect(page.locator("#news")).to_be_empty()
    settle(page)
    assert set(events(site)) - set(before) == {("s2", first, 1)}


def test_filters_show_where_they_override_a_query_and_apply_to_similar_ads(visit):
    (page := visit()).get_by_text("Filters", exact=True).click()
    enter(page, "Place", "Vienne")
    expect(page.locator("figcaption")).to_contain_text("around Vienne")
    enter(page, "Contracts", "CDI")
    search(page, "boulanger CDD")
    expect(page.locator(".chip").last).to_contain_text("CDD (your filter wins)")
    page.get_by_role("button", name="Similar").first.click()
    enter(page, "Contracts", "CDD")
    expect(page.get_by_role("heading", name="Ads like")).to_be_visible()
    assert shown(page) == ["baker-vienne"]


def test_empty_failed_and_loading_states_say_what_to_do(visit):
    search(page := visit(), "serveur Grenoble")
    expect(page.locator(".empty")).to_contain_text("No open ad fits. The nearest is 92 km away.")
    page.get_by_role("button", name=re.compile("Search within")).click()
    expect(page.locator("[data-ad=waiter]")).to_be_visible()
    search(page, "boulanger near Xyzton")
    expect(page.get_by_role("alert")).to_contain_text("Xyzton")
    held = []
    page.route("**/Recommend", lambda route: held.append(route), times=1)
    page.locator("#query").fill("maçon")
    with page.expect_request("**/Recommend"):
        page.keyboard.press("Enter")
    expect(page.locator("[aria-busy=true]")).to_contain_text("Searching…")
    eventually(lambda: page.title() and held)[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("the server did not answer")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("[data-ad=mason]")).to_be_visible()


def test_it_asks_again_for_a_token_that_is_wrong_or_lacks_a_scope(visit):
    page = visit("not-a-token-of-this-server")
    give_token(page, "The server does not know that token.", READER)
    expect(page.locator("#cluster-summary")).to_have_text("needs a token with the admin scope")
    enter(page, "Stored seeker's id", "s1")
    page.get_by_role("button", name="Apply").first.click()
    give_token(page, "this call needs the write scope", TOKEN)
    expect(page.locator("#cluster-summary")).to_contain_text("3 of 3 shards serving")
    assert page.evaluate("localStorage.length + sessionStorage.length + document.cookie") == "0"


def test_it_fits_a_phone_in_light_and_dark(visit):
    backgrounds = set()
    for scheme in ("light", "dark"):
        page = visit(viewport={"width": 320, "height": 640}, color_scheme=scheme)
        search(page, "grutier")
        for summary in page.locator("summary").all():
            summary.click()
        assert page.evaluate("document.documentElement.scrollWidth") == 320
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_a_lost_shard_shows_in_the_answer_and_in_the_cluster(visit, site):
    """It comes last, since the shard stays lost."""
    site.north.kill()
    search(page := visit(), "boulanger")
    expect(page.get_by_text("This answer is partial. Nothing came from north.")).to_be_visible()
    page.locator("#cluster summary").click()
    expect(page.locator("#cluster-summary")).to_contain_text("2 of 3 shards serving")
    expect(page.get_by_role("row", name="north")).to_contain_text("down")
