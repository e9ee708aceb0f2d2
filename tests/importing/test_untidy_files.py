"""One bad record never ends an import, and a file of any size is read a window at a time."""

import gzip
import json
import tracemalloc

import pytest

from muse_training.datasets.importers import documents, france_travail, job_posting, run
from tests.importing.support import POSTING, from_files, reasons

FIRST, OTHER, LAST = (
    json.dumps(POSTING | {"title": title, "hiringOrganization": {"name": "Shop"}})
    for title in ("First", "Other", "Last")
)
LAYOUTS = {
    "lines": "{}\n{}\n{}\n",
    "list": "[{}, {}, {}]",
    "graph": '{{"@graph": [\n{},\n{},\n{}\n]}}',
    "page": "<!DOCTYPE html><html><script>var a = {{}}</script><![odd]>"
    + '<script type="application/ld+json">{}</script><p>Text</p>' * 3,
}
BROKEN = {
    "cut short": OTHER[:70],
    "trailing comma": OTHER.replace('"Shop"', '"Shop",'),
    "bare quote": OTHER.replace("Other", 'An "other"'),
    "single quotes": OTHER.replace('"', "'"),
    "bad escape": OTHER.replace("Other", r"Other\'s"),
    "not UTF-8": OTHER.replace("Other", "Caf\udce9"),
    "too deep": OTHER.replace('"Shop"', "[" * 5_000 + "]" * 5_000),
}


def titles_in(folder, text, source=job_posting):
    (path := folder / "ads.gz").write_bytes(gzip.compress(text.encode(errors="surrogateescape")))
    ads, report = from_files(source, [path])
    return [ad["title"] for ad in ads], report


@pytest.fixture
def small_window(monkeypatch):
    monkeypatch.setattr(documents, "MAX_ROW_CHARACTERS", 1_000)


@pytest.mark.parametrize("layout", ["lines", "page"])
@pytest.mark.parametrize(
    "wrapping",
    ["{};", "// <![CDATA[\n{}\n// ]]>", "/*<![CDATA[*/{}/*]]>*/", "<!-- {} -->", "\ufeff{},"],
)
def test_what_wraps_a_record_is_passed_over(tmp_path, layout, wrapping):
    titles, report = titles_in(
        tmp_path, LAYOUTS[layout].format(FIRST, wrapping.format(OTHER), LAST)
    )
    assert (titles, report.problems) == (["First", "Other", "Last"], [])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("broken", BROKEN)
def test_a_broken_record_is_reported_once_and_the_others_are_read(tmp_path, layout, broken):
    titles, report = titles_in(tmp_path, LAYOUTS[layout].format(FIRST, BROKEN[broken], LAST))
    assert (titles, report.records, len(reasons(report, "ad"))) == (["First", "Last"], 3, 1)


def test_a_page_inside_a_wrapped_record_does_not_make_the_file_a_page(tmp_path):
    first = json.dumps(POSTING | {"title": "First", "description": "<body>Bake.</body>"})
    assert titles_in(tmp_path, f"<![CDATA[{first}]]>\n{LAST}")[0] == ["First", "Last"]


def test_a_record_with_no_type_is_reported(tmp_path):
    titles, report = titles_in(tmp_path, f'{FIRST}\n{{"title": "Other"}}\n{{"@type": "WebSite"}}')
    assert (titles, report.records, reasons(report, "ad")) == (["First"], 2, ["has no `@type`"])


def test_each_line_that_is_no_record_is_reported(tmp_path):
    lines = FIRST, "502 Bad Gateway", "{'title': 'Other'}", BROKEN["bare quote"], LAST
    titles, report = titles_in(tmp_path, "\n".join(lines))
    assert (titles, [each.ads for each in report.problems]) == (["First", "Last"], [3])


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_a_page_of_offers_larger_than_the_window(tmp_path, small_window, indent):
    offers = [{"id": n, "intitule": f"Cook {n}", "permis": [{"libelle": "B"}]} for n in range(300)]
    offers[100]["description"] = "Soup. " * 2_000
    page = {"resultats": offers, "filtresPossibles": [{"filtre": "typeContrat"}]}
    text = json.dumps(page, indent=indent).replace('"id": 200', "id: 200")
    titles, report = titles_in(tmp_path, text, france_travail)
    assert titles == [f"Cook {n}" for n in range(300) if n not in (100, 200)]
    assert [(each.field, each.ads) for each in report.problems] == [("ad", 2)]


def test_references_are_followed_across_a_graph_larger_than_the_window(tmp_path, small_window):
    graph = [POSTING | {"identifier": n, "hiringOrganization": {"@id": "#us"}} for n in range(100)]
    path = tmp_path / "ads.json"
    path.write_text(json.dumps({"@graph": [*graph, {"@id": "#us", "name": "Shop"}]}))
    assert [ad["employer"] for ad in from_files(job_posting, [path])[0]] == ["Shop"] * 100


def test_a_node_that_refers_to_itself_many_times_is_read(tmp_path):
    place = {"@id": "#here", "address": [{"@id": "#here"}] * 500}
    graph = [POSTING | {"jobLocation": {"@id": "#here"}}, place]
    (path := tmp_path / "ads.json").write_text(json.dumps({"@graph": graph}))
    assert [ad["title"] for ad in from_files(job_posting, [path])[0]] == [POSTING["title"]]


def test_memory_does_not_grow_with_the_file(tmp_path, small_window, monkeypatch):
    monkeypatch.setattr(run, "_ROWS_PER_CHUNK", 50)
    peaks, path = [], tmp_path / "ads.json"
    for count in (100, 100, 1_000):  # The first run fills the caches.
        postings = [POSTING | {"identifier": n, "description": "rope " * 60} for n in range(count)]
        path.write_text(json.dumps(postings))
        tracemalloc.start()
        assert run.import_ads(job_posting, [path], tmp_path / "ads.csv").ads == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
