from datetime import date

import pytest

from muse_training.datasets.importers import job_posting
from tests.importing.support import PLACES, POSTING, at, imported, place_of, reasons, salary


def test_a_whole_posting(read):
    ad, report = read(
        PLACES,
        title="Rigger &amp; splicer",
        identifier={"@type": "PropertyValue", "name": "Corderie", "value": 41},
        description="&lt;p&gt;Ropes &amp;amp; <b>masts</b>, if 2 < 3.&lt;/p&gt;<ul><li>Climb</ul>",
        datePosted="2026-2-3",
        validThrough="2026-03-01T23:59+01:00",
        employmentType=["Full-time", "TEMPORARY"],
        workHours="37.5 hours per week",
        hiringOrganization={"@type": "Organization", "name": "Corderie"},
        jobLocation=at(addressLocality="Brest", addressCountry={"name": "France"}),
        jobLocationType="TELECOMMUTE",
        baseSalary=salary(minValue=35_100, maxValue="42,900.00", unitText="YEAR"),
        occupationalCategory="49-9096.00 Riggers",
        skills="Splicing, Knots (bends, hitches); Climbing",
        industry="Boats",
        educationRequirements=[{"credentialCategory": "bachelor degree"}, "High school diploma"],
        experienceRequirements={"monthsOfExperience": 0},
    )
    assert {name: value for name, value in ad.items() if value is not None} == {
        "ad_id": "corderie:41",
        "title": "Rigger & splicer",
        "occupation": "49-9096.00",
        "skills": ["Splicing", "Knots (bends, hitches)", "Climbing"],
        "text": "Ropes & masts, if 2 < 3.\nClimb",
        "latitude": 48.4,
        "longitude": -4.5,
        "wage": 20,
        "hours": 37.5,
        "education": 3,
        "experience_months": 0,
        "tags": ["industry:Boats"],
        "contract": "temporary",
        "region": "Bretagne",
        "employer": "Corderie",
        "remote": True,
        "full_time": True,
        "opens": date(2026, 2, 3),
        "closes": date(2026, 3, 1),
    }
    assert report.problems == []


PLAIN = POSTING | {"identifier": "1", "hiringOrganization": "Corderie"}
EMPLOYER = {"@id": "#us", "@type": "Organization", "name": "Corderie", "url": {"@id": "#us"}}


@pytest.mark.parametrize(
    "document",
    [
        [{"@type": "WebSite", "name": "Jobs"}, PLAIN],
        {"@graph": [PLAIN | {"hiringOrganization": {"@id": "#us"}}, EMPLOYER]},
        {"@graph": [{"mainEntity": {"@id": "#a", "@type": "JobPosting"}}, PLAIN | {"@id": "#a"}]},
        {"@type": "ItemList", "itemListElement": [{"@type": "ListItem", "item": PLAIN}]},
        PLAIN | {"@type": ["Thing", "http://schema.org/JobPosting"], "title": ["Rigger"]},
        PLAIN | {"title": {"@value": "Rigger", "@language": "en"}},
        PLAIN | {"title": None, "name": "Rigger", "baseSalary": "", "jobLocation": at()},
        {
            "@type": "schema:JobPosting",
            "schema:title": "Rigger",
            "schema:identifier": 1,
            "schema:hiringOrganization": {"schema:name": "Corderie"},
        },
    ],
)
def test_every_way_to_write_a_posting_gives_the_same_ad(tmp_path, document):
    assert imported(job_posting, tmp_path, document) == imported(job_posting, tmp_path, PLAIN)


@pytest.mark.parametrize(
    "pay",
    [
        salary(value=20, unitText="HOUR"),
        salary(value="160", unitText="day"),
        salary(value=800, unitCode="WEE"),
        salary(value="3.466,67", unitText="Monthly"),
        salary(value="41 600", minValue=0, maxValue="", unitText="per year"),
        salary(value="31200-52000", unitText="YEAR"),
        salary(minValue=20, unitText="HOUR"),
        [salary("€", minValue="18,5", maxValue=21.5, unitText="HOUR")],
        {"currency": "eur", "value": 20, "unitText": "HOUR"},
        {"currency": "EUR", "minValue": 15, "maxValue": 25, "unitText": "HOUR"},
        {"priceCurrency": "EUR", "price": 20, "unitCode": "HUR"},
        "€40-43.2k per annum",
        "20 EUR an hour",
        "20,00 € / heure",
    ],
)
def test_wages_become_hourly(read, pay):
    ad, report = read(baseSalary=pay)
    assert (ad["wage"], report.currency) == (20, "EUR")


@pytest.mark.parametrize(
    ("pay", "reason"),
    [
        (salary(value=41_600), "has no period"),
        (41_600, "has no period"),
        (salary(value=900, unitText="FORTNIGHT"), "has no known period"),
        (salary(value="20 per hour", unitText="YEAR"), "has two periods"),
        (salary(value="$20", unitText="HOUR"), "has two currencies"),
        (salary(None, value=20, unitText="HOUR"), "names no currency; give --currency"),
        (salary(maxValue=25, unitText="HOUR"), "has only a ceiling"),
        (salary(value=41_600, unitText="HOUR"), "is implausible: not 3 to 120 an hour"),
        (salary(value=-20, unitText="HOUR"), "is implausible: not 3 to 120 an hour"),
        ("Competitive", "has no amount"),
        ("€20 an hour, and €30 at night", "is not an amount or a range"),
    ],
)
def test_a_doubtful_wage_is_reported(read, pay, reason):
    ad, report = read(baseSalary=pay)
    assert (ad["wage"], reasons(report, "wage")) == (None, [reason])


def test_a_salary_left_at_zero_is_absent(read):
    assert read(baseSalary=salary(value="0.00", unitText="YEAR"))[1].fields["wage"].absent == 1


@pytest.mark.parametrize(
    ("pays", "options", "wages"),
    [
        ([("GBP", 11), ("EUR", 12), ("EUR", 13)], {}, [None, 12, 13]),
        ([("GBP", 11), ("EUR", 12), (None, 13)], {"currency": "GBP"}, [11, None, 13]),
        ([("$", 11), ("USD", 12), ("CAD", 13)], {"currency": "CAD"}, [11, None, 13]),
        ([("JPY", 1_200), ("JPY", 1_500), ("JPY", 250_000)], {}, [1_200, 1_500, None]),
        ([("EUR", 12), ("EUR", 200)], {"wage_range": (15, 300)}, [None, 200]),
    ],
)
def test_a_table_has_one_currency_and_one_range(tmp_path, pays, options, wages):
    postings = [
        POSTING | {"identifier": value, "baseSalary": salary(code, value=value, unitText="HOUR")}
        for code, value in pays
    ]
    ads, report = imported(job_posting, tmp_path, postings, **options)
    assert [ad["wage"] for ad in ads] == wages
    assert report.fields["wage"].unread == 1


def test_full_time_is_as_the_user_says_and_part_time_needs_its_hours(read):
    pay, options = salary(value=700, unitText="WEEK"), {"full_time_hours": 35}
    full, _ = read(None, options, baseSalary=pay, employmentType="FULL_TIME")
    part, _ = read(None, options, baseSalary=pay, employmentType="PART_TIME")
    assert [(ad["wage"], ad["hours"]) for ad in (full, part)] == [(20, 35), (None, None)]


@pytest.mark.parametrize(
    ("field", "fields"),
    [
        ("hours", {"workHours": "8am-5pm", "employmentType": "FULL_TIME"}),
        ("education", {"educationRequirements": "Master of the forecastle"}),
        ("experience_months", {"experienceRequirements": "Has rigged 3 ships"}),
        ("occupation", {"occupationalCategory": "Seafaring"}),
        ("contract", {"employmentType": ["INTERN", "CONTRACTOR"]}),
        ("opens", {"datePosted": "03/02/2026"}),
        ("opens", {"datePosted": "2026-02-30"}),
        ("closes", {"datePosted": "2026-02-03", "validThrough": "1970-01-01"}),
        ("text", {"description": "rope " * 11_000}),
        ("remote", {"jobLocationType": "HYBRID"}),
    ],
)
def test_what_cannot_be_read_is_unknown_and_counted(read, field, fields):
    ad, report = read(**fields)
    assert (ad[field], report.fields[field].unread) == (None, 1)


@pytest.mark.parametrize(("words", "months"), [("2+ years", 24), ("At least 3-5 years", 36)])
def test_experience_in_words(read, words, months):
    assert read(experienceRequirements=words)[0]["experience_months"] == months


BREST, NOWHERE = (48.4, -4.5, "Bretagne"), (None, None, None)


@pytest.mark.parametrize(
    ("location", "expected", "reason"),
    [
        (at(addressLocality="BREST Cedex 2", postalCode="29287"), BREST, None),
        (at(postalCode=29200), BREST, None),
        (at(postalCode="29990"), (48.21, -3.9, "Bretagne"), None),
        (at(addressLocality="St Evroeul", postalCode="29990"), (48.2, -3.9, "Bretagne"), None),
        (at(addressLocality="Valence", addressRegion="occitanie"), (44.1, 0.9, "Occitanie"), None),
        (
            at(addressLocality="Valence", postalCode="82999", addressCountry="FRA"),
            (44.1, 0.9, "Occitanie"),
            None,
        ),
        ("Brest", BREST, None),
        ({"address": "1 quai du Port, 29200 Brest, France"}, BREST, None),
        ({"geo": {"latitude": "48.4", "longitude": "-4,5"}}, BREST, None),
        (
            at(addressLocality="Brest") | {"latitude": 52.1, "longitude": 23.7},
            (52.1, 23.7, None),
            None,
        ),
        (at(addressLocality="Brest") | {"latitude": -4.5, "longitude": 48.4}, BREST, "over 30 km"),
        (at(addressLocality="Valence"), NOWHERE, "fits several places"),
        (at(addressLocality="Brest", postalCode="29000"), NOWHERE, "is not in the table"),
        (at(addressLocality="Atlantis"), NOWHERE, "is not in the table"),
        ({"geo": {"latitude": 148.4, "longitude": 4}}, NOWHERE, "not on the globe"),
        (["Brest", "Quimper"], (None, None, "Bretagne"), "is several places"),
    ],
)
def test_places(read, location, expected, reason):
    ad, report = read(PLACES, jobLocation=location)
    assert place_of(ad) == expected
    assert [reason in each for each in reasons(report, "place")] == [True] * bool(reason)


@pytest.mark.parametrize(
    ("places", "texan"),
    [
        (PLACES, None),
        ("town,country,lat,lon\nParis,FR,48.86,2.35\nParis,United States,33.7,-95.6\n", 33.7),
    ],
)
def test_a_namesake_abroad_is_not_taken_for_the_town(tmp_path, places, texan):
    postings = [
        POSTING | {"jobLocation": at(addressLocality="Paris", addressCountry=country)}
        for country in ("FR", "France", "US")
    ]
    postings[1]["title"] = "Sailmaker"
    ads, _ = imported(job_posting, tmp_path, postings, places)
    assert [ad["latitude"] for ad in ads] == [48.86, 48.86, texan]


def test_with_no_table_the_region_is_as_written(read):
    assert read(jobLocation=at(addressRegion="Kent"))[0]["region"] == "Kent"


@pytest.mark.parametrize("shared", [{}, {"identifier": "1"}, {"url": "https://jobs.example/"}])
def test_different_ads_are_never_merged_and_one_ad_is_never_doubled(tmp_path, shared):
    postings = [POSTING | shared | {"title": title} for title in ("Rigger", "Caulker", "Rigger")]
    ads, report = imported(job_posting, tmp_path, postings)
    assert [ad["title"] for ad in ads] == ["Rigger", "Caulker"]
    assert reasons(report, "ad") == ["is repeated, so its latest version is used"]
