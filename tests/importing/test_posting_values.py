"""Hours, pay, ids, dates, codes and texts, as sites write them."""

from datetime import date

import pytest

from muse_training.datasets.importers import job_posting
from tests.importing.support import POSTING, imported, reasons, salary

MONTHLY = salary(value=1_500, unitText="MONTH")


@pytest.mark.parametrize(
    ("written", "pay", "hours", "wage"),
    [
        ("19 - 21 hours/week", salary(value=40_000, unitText="YEAR"), 20, 38.46),
        ("24 uur", salary(value=1_800, unitText="MONTH"), 24, 17.31),
        ("20 Stunden pro Woche", MONTHLY, 20, 17.31),
    ],
)
def test_the_wage_follows_the_stated_hours(read, written, pay, hours, wage):
    ad, _ = read(workHours=written, baseSalary=pay)
    assert (ad["hours"], ad["wage"]) == (hours, wage)


@pytest.mark.parametrize(
    "written",
    [
        *(20, "20", "20h", "20 hrs p/w", "Part-time, 20 hours", "20 hours, Monday to Friday"),
        *("approx. 18 to 22 hours a week", "Mon-Fri 9am-1pm, 20 hours per week"),
        *("20h/semaine", "20H00 hebdomadaires", "entre 18 et 22 heures par semaine"),
        *("20 Std./Woche", "20 Wochenstunden", "Teilzeit (20 Std.)", "Wochenarbeitszeit: 20,0 h"),
        *("18 bis 22 Stunden", "16-24 uur", "16 tot 24 uur per week", "20 uur p/w"),
        *("20 horas semanales", "de 15 a 25 horas a la semana", ["20 hours", "Weekends"]),
        {"@type": "QuantitativeValue", "value": 20, "unitText": "HOUR"},
        {"minValue": 18, "maxValue": 22, "unitText": "WEEK"},
    ],
)
def test_twenty_hours_a_week(read, written):
    assert read(workHours=written)[0]["hours"] == 20


@pytest.mark.parametrize(
    "written",
    [
        *("8am-5pm", "9h-17h", "15h - 23h", "08:00-16:00", "9-17 uur", "Mo-Fr 8-17 Uhr", "24/7"),
        *("8 hours", "8 hours per day", "12 hour shifts", "80 Stunden im Monat", "30 horas al mes"),
        *("up to 30 hours per week", "bis zu 30 Stunden", "vanaf 24 uur", "20+ hours a week"),
        *("20 or 40 hours per week", "8-40 uur", "60%", "0.6 FTE", "3 days a week", "Flexible"),
        *(
            "40 hours every two weeks",
            "30 hours biweekly",
            "40 Std. im Quartal",
            "30 hours per term",
        ),
        {"@type": "OpeningHoursSpecification", "opens": "09:00"},
    ],
)
def test_hours_that_stay_unread_give_no_wage_and_leave_full_time_a_fact(read, written):
    ad, report = read(workHours=written, baseSalary=MONTHLY, employmentType="FULL_TIME")
    assert (ad["hours"], ad["wage"], ad["full_time"]) == (None, None, True)
    assert (report.fields["hours"].unread, report.fields["wage"].unread) == (1, 1)


@pytest.mark.parametrize(
    ("title", "hours", "wage"),
    [
        ("Bäcker (m/w/d) 20 Std./Woche", 20, 17.31),
        ("Vendeur 24h H/F", None, None),
        ("Vendeur 974 H/F", None, 8.65),
    ],
)
def test_hours_in_the_title_are_not_taken_for_full_time(read, title, hours, wage):
    ad, _ = read(title=title, baseSalary=MONTHLY)
    assert (ad["hours"], ad["wage"]) == (hours, wage)


def test_an_hourly_wage_needs_no_hours(read):
    assert read(workHours="Flexible", baseSalary="15 € per hour")[0]["wage"] == 15


@pytest.mark.parametrize(
    "fields",
    [
        *(
            {"employmentType": kind}
            for kind in ("Teilzeit", "PART_TIME", "Deeltijd", "À temps partiel", "Media jornada")
        ),
        {"employmentType": "Tempo parziale"},
        {"employmentType": "Deltid"},
        {"workHours": "Part time"},
        {"title": "Bäcker (m/w/d) in Teilzeit"},
    ],
)
def test_part_time_is_a_fact_and_no_contract_and_gives_no_wage(read, fields):
    ad, _ = read(baseSalary=MONTHLY, **fields)
    assert (ad["full_time"], ad["hours"], ad["wage"], ad["contract"]) == (False, None, None, None)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("Vollzeit", (True, 40, None)),
        ("Jornada completa", (True, 40, None)),
        ("CDI à temps plein", (True, 40, "CDI")),
        ("Full-time permanent", (True, 40, "permanent")),
        ("https://schema.org/FULL_TIME", (True, 40, None)),
        ("Parttime 24 uur", (False, 24, None)),
        ("Minijob", (False, None, "Minijob")),
        ("Voll- oder Teilzeit", (None, None, None)),
        ("Full or part time", (None, None, None)),
        ("Temps plein ou partiel", (None, None, None)),
        ("Temps plein/partiel", (None, None, None)),
        ("Full-time employment", (True, 40, None)),
    ],
)
def test_the_type_of_employment(read, kind, expected):
    ad, _ = read(employmentType=kind)
    assert (ad["full_time"], ad["hours"], ad["contract"]) == expected


@pytest.mark.parametrize(
    "pay",
    [
        "41.600 € brutto pro Jahr",
        "€ 3.466,67 bruto per maand",
        "Entre 18 y 22 euros por hora",
        "€41,600 p.a. + bonus",
        "Salaire selon profil, entre 19€50 et 20€50 de l'heure",
        salary(value=20, unitText="Stunde"),
        salary(value="UNAVAILABLE", minValue=20, maxValue="N/A", unitText="per uur"),
    ],
)
def test_pay_in_five_languages(read, pay):
    assert read(baseSalary=pay)[0]["wage"] == 20


def ids_of(folder, postings):
    return [ad["ad_id"] for ad in imported(job_posting, folder, postings)[0]]


@pytest.mark.parametrize(
    "of",
    [
        lambda name: {"identifier": {"name": name, "value": "1042"}, "hiringOrganization": name},
        lambda name: {"identifier": {"name": "Reference", "value": 1}, "hiringOrganization": name},
        lambda name: {"identifier": {"name": name, "value": "1042"}},
        lambda name: {"identifier": "REQ-7", "hiringOrganization": {"name": name}},
        lambda name: {"identifier": 1042, "url": f"https://{name[0]}.example/1042"},
        lambda name: {"identifier": 1042, "hiringOrganization": "confidential", "title": name},
        lambda name: {"identifier": "N/A", "url": "/jobs/7", "hiringOrganization": name},
    ],
)
def test_two_employers_with_one_number_get_two_ids_alone_or_together(tmp_path, of):
    postings = [POSTING | of(name) for name in ("North Mill", "South Forge")]
    alone = [ids_of(tmp_path, each)[0] for each in postings]
    assert len(set(alone)) == 2 and ids_of(tmp_path, postings) == alone


def test_an_id_outlives_an_edit_and_a_global_one_is_kept_as_it_is(read):
    first, _ = read(identifier=7, hiringOrganization="North Mill")
    edited, _ = read(identifier=7, hiringOrganization="NORTH MILL", title="Head rigger")
    assert first["ad_id"] == edited["ad_id"] == "northmill:7"
    for own in ("https://jobs.example/7", "123e4567-e89b-12d3-a456-426614174000"):
        assert read(identifier=own, hiringOrganization="North Mill")[0]["ad_id"] == own


@pytest.mark.parametrize(
    "word",
    [
        *("UNAVAILABLE", "confidential", "Null", "N/A", "-", "undefined", "Not specified"),
        *("Non précisé", "Entreprise confidentielle", "keine Angabe", "n.v.t.", "No especificado"),
        *("[Confidential]", "(null)", '"null"', "Not available.", "#N/A", "[]"),
    ],
)
def test_a_word_for_unknown_is_no_value_and_cancels_none(read, word):
    names = "skills", "industry", "workHours", "validThrough", "baseSalary", "description"
    fields = dict.fromkeys(names, word) | {"title": word, "name": "Rigger"}
    for employer in (word, {"name": word}):
        ad, report = read(hiringOrganization=employer, employmentType=["FULL_TIME", word], **fields)
        known = {name: value for name, value in ad.items() if value is not None and name != "ad_id"}
        assert (known, report.problems) == ({"title": "Rigger", "hours": 40, "full_time": True}, [])
    ad, _ = read(skills=f"Knots, {word}", employmentType=word)
    assert (ad["skills"], ad["contract"]) == (["Knots"], None)


def test_properties_are_read_whatever_their_capitals(read):
    ad, _ = read(
        **{"@type": "jobposting", "title": None, "Title": "Architect"},
        DatePosted="2026-12-01T00:00:00",
        valid_through="2026-12-10T00:00:00",
        HIRINGORGANIZATION={"Name": "Shop"},
        baseSalary=salary(unitText="YEAR", minValue=30_000, maxvalue=50_000),
    )
    assert (ad["title"], ad["employer"], ad["wage"]) == ("Architect", "Shop", 19.23)
    assert (ad["opens"], ad["closes"]) == (date(2026, 12, 1), date(2026, 12, 10))


@pytest.mark.parametrize(
    "written",
    [
        *("10/23/2026", "10/23/2026 08:55:24 AM", "October 23, 2026", "23/10/2026", "20261023"),
        *("October 23rd, 2026", "Fri Oct 23 08:00:00 UTC 2026", "October 23, 2026 5 PM"),
        *("Fri, 23 Oct 2026 08:00:00 GMT", "23 octobre 2026 à 10h00", "23. Oktober 2026"),
        *("23-10-2026", "23 de octubre de 2026", "vrijdag 23 oktober 2026", "2026-10-23+02:00"),
    ],
)
def test_dates(read, written):
    ad, _ = read(datePosted=written, validThrough=written)
    assert ad["opens"] == ad["closes"] == date(2026, 10, 23)


def test_an_unclear_date_is_settled_by_its_ad_or_its_site_and_by_no_other(tmp_path):
    dated = [
        ("us", "10/23/2026", "11/12/2026"),
        ("us", None, "11/12/2026"),
        ("fr", "23/10/2026", "11/12/2026"),
        ("de", None, "11.12.2026"),
        ("other", None, "11/12/2026"),
    ]
    postings = [
        POSTING | {"url": f"https://{site}.example/{n}", "datePosted": opens, "validThrough": end}
        for n, (site, opens, end) in enumerate(dated)
    ]
    ads, report = imported(job_posting, tmp_path, postings)
    assert [ad["closes"] and ad["closes"].month for ad in ads] == [11, 11, 12, 12, None]
    assert reasons(report, "closes") == ["could have the day or the month first"]


def test_the_latest_version_is_found_by_its_date_and_not_by_its_letters(tmp_path):
    postings = [
        POSTING | {"identifier": 1, "dateModified": day, "description": day}
        for day in ("October 24, 2026", "September 24, 2026")
    ]
    assert [ad["text"] for ad in imported(job_posting, tmp_path, postings)[0]] == [
        "October 24, 2026"
    ]


@pytest.mark.parametrize(
    ("category", "code"),
    [
        ({"@type": "CategoryCode", "codeValue": "57", "name": "Computing / Analysis"}, None),
        ({"codeValue": "2512", "inCodeSet": {"name": "Social media jobs"}}, None),
        ("1042", None),
        ("12 - Informatique", None),
        ("https://jobs.example/category/57", None),
        (["57", "M1805"], "M1805"),
        ({"codeValue": "2512", "inCodeSet": {"name": "ISCO-08"}}, "2512"),
        ("ISCO-08: 2512", "2512"),
        ("2512.4", "2512.4"),
        ("http://data.europa.eu/esco/isco/C2512", "http://data.europa.eu/esco/isco/C2512"),
    ],
)
def test_only_a_classifications_code_is_an_occupation(read, category, code):
    ad, report = read(occupationalCategory=category)
    assert (ad["occupation"], report.fields["occupation"].unread) == (code, code is None)


@pytest.mark.parametrize(
    "markup",
    [
        "<style>p.Normal{margin:0cm}</style><!--[if gte mso 9]>x<![endif]--><p>Bake bread.</p>",
        "<SCRIPT type='text/javascript'>if (a < b) { go('<p>') }</SCRIPT>Bake bread.",
        "&lt;style&gt;p{margin:0}&lt;/style&gt;&lt;!-- a &gt; b --&gt;Bake bread.",
        "&amp;lt;style&amp;gt;p{margin:0}&amp;lt;/style&amp;gt;Bake bread.",
        "<!DOCTYPE html><html><head><title>Job</title></head><body>Bake bread.</body></html>",
        "<![CDATA[<xml><w:View>Normal</w:View></xml><![if !lists]>Bake bread.<![endif]>]]>",
        "Bake bread.<style>p{margin:",
        "Bake <script> bread.",
    ],
)
def test_styles_scripts_and_comments_are_no_text(read, markup):
    assert read(description=markup)[0]["text"] == "Bake bread."


def test_blocks_stay_apart_and_an_address_in_brackets_stays(read):
    ad, _ = read(description="<dl><dt>Tasks</dt><dd>Baking</dd></dl>Ask<hr>Jo <jo@example.com>")
    assert ad["text"] == "Tasks\nBaking\nAsk\nJo <jo@example.com>"
