import pytest

from muse_training.datasets.importers import job_posting
from tests.importing.support import PLACES, POSTING, at, imported, place_of, reasons

COMMUNES = """code,nom,departement,region,lat,lon
69123,Lyon,69,84,45.76,4.84
44109,Nantes,44,52,47.24,-1.56
75056,Paris,75,11,48.86,2.34
93066,Saint-Denis,93,11,48.93,2.36
97411,Saint-Denis,974,04,-20.93,55.45
38544,Vienne,38,84,45.52,4.88
10387,Troyes,10,44,48.3,4.08
57241,Fribourg,57,44,48.77,6.86
31232,Grenade,31,76,43.76,1.28
95527,Roissy-en-France,95,11,49.0,2.51
"""
"""As INSEE lists them: with numbers for regions, and no postal codes or countries."""
LYON, NANTES = (45.76, 4.84, "84"), (47.24, -1.56, "52")
REUNION, NEAR_PARIS = (-20.93, 55.45, "04"), (48.93, 2.36, "11")


def town(name, region=None, postal_code=None, country=None):
    fields = {"addressRegion": region, "postalCode": postal_code, "addressCountry": country}
    return at(addressLocality=name, **fields)


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        *(
            (town(line), LYON)
            for line in (
                *("Lyon, France", "Lyon France", "Lyon (69)", "69 - Lyon", "69003 Lyon", "Lyon 3e"),
                *("Lyon 69003", "Lyon, Rhône, FR", "Lyon, Auvergne-Rhône-Alpes, Frankrijk"),
                *("F-69003 LYON CEDEX 03", "12 rue Neuve, Lyon", "Lyon, FR", "Lyon (69003)"),
                *("France, Lyon", "France - Rhône - Lyon", "Lyon/France", "Lyon / France"),
                *("Hybrid - Lyon", "Lyon et périphérie"),
            )
        ),
        *(
            (town("Lyon", None, "69003", country), LYON)
            for country in ("Frankreich", "Francia", "fr", "France (FR)", "UNAVAILABLE")
        ),
        (town("Lyon", "Rhône-Alpes"), LYON),
        (town("Lyon", None, "00000", "FR"), LYON),
        (town("Saint-Denis", "Seine-Saint-Denis (93)"), NEAR_PARIS),
        (town("Lyon", "ARA", "69 003"), LYON),
        ([town("UNAVAILABLE", "UNAVAILABLE", None, "FR"), town("Lyon", None, "69003", "FR")], LYON),
        ({"address": "Nantes, France"}, NANTES),
        (town("Saint-Denis", "La Réunion", "97400", "RE"), REUNION),
        (town("Saint-Denis", "La Réunion", None, "FR"), REUNION),
        (town("Saint-Denis", None, None, "Réunion"), REUNION),
        (town("St Denis", None, "97400"), REUNION),
        (town("Saint-Denis (La Réunion)"), REUNION),
        (town("Saint-Denis de la Réunion", None, None, "FR"), REUNION),
        (town("Saint-Denis", "Île-de-France"), NEAR_PARIS),
        (town("Saint-Denis, Seine-Saint-Denis"), NEAR_PARIS),
        (town("Grenade", None, "31330"), (43.76, 1.28, "76")),
        (town("Roissy en France"), (49.0, 2.51, "11")),
        (town(None, "Pays de la Loire"), (None, None, "52")),
    ],
)
def test_ordinary_ways_to_write_a_place(read, location, expected):
    assert place_of(read(COMMUNES, jobLocation=location)[0]) == expected


@pytest.mark.parametrize(
    ("places", "location"),
    [
        (COMMUNES, town("Paris", "TX", "75460")),
        (COMMUNES, town("Paris", "Ontario")),
        (COMMUNES, town("Paris", None, "N3L 2M3")),
        (COMMUNES, town("Paris", None, None, "États-Unis")),
        (COMMUNES, town("Paris, TX 75460")),
        (COMMUNES, town("Paris, IL")),
        (COMMUNES, town("Vienne", None, "1010")),
        (COMMUNES, town("Berlin", None, "10115")),
        (COMMUNES, town("Fribourg", None, None, "Suisse")),
        (COMMUNES, town("Lyon", "Bretagne")),
        (PLACES, town("Paris", "Lamar County", "75460")),
        (PLACES, town("Addison", "Texas", "75001")),
        (PLACES, town("Málaga", None, "29000")),
    ],
)
def test_a_place_elsewhere_is_reported_and_not_taken_for_one_in_the_table(read, places, location):
    ad, report = read(places, jobLocation=location)
    assert place_of(ad) == (None, None, None)
    assert reasons(report, "place") == ["is not in the table of places"]


def test_a_postal_code_finds_the_district_of_a_city(read):
    ad, _ = read(PLACES, jobLocation=town("Paris", None, "75008"))
    assert place_of(ad) == (48.87, 2.31, "Île-de-France")


@pytest.mark.parametrize(
    ("line", "latitude"),
    [
        ("Halle (Saale)", 51.48),
        ("Hauptstr. 5, 80331 München, Deutschland", 48.14),
        ("Halle, BE", 50.7),
    ],
)
def test_a_table_of_several_countries(read, line, latitude):
    table = "town,country,lat,lon\nHalle (Saale),DE,51.48,11.97\nMünchen,DE,48.14,11.58\n"
    assert read(f"{table}Halle,BE,50.7,4.2\n", jobLocation=line)[0]["latitude"] == latitude


@pytest.mark.parametrize("places", [COMMUNES, None], ids=["by the table", "by the feed"])
@pytest.mark.parametrize(
    ("required", "is_kept"),
    [
        ({"@type": "Country", "name": "India"}, False),
        ([{"name": "USA"}, {"name": "Canada"}], False),
        ({"@type": "State", "name": "Texas, USA"}, False),
        ("Deutschland", False),
        ("US only", False),
        *((area, False) for area in ("Anywhere in the US", "Anywhere, USA", "US-based")),
        ("Jura, Switzerland", False),
        ("North America", False),
        ("Canada, Europe", True),
        ([{"name": "India"}, {"name": "Frankreich"}], True),
        ("FR", True),
        ("European Union", True),
        ("Anywhere", True),
        ("UNAVAILABLE", True),
    ],
)
def test_a_remote_job_for_residents_of_another_country_is_left_out(
    tmp_path, places, required, is_kept
):
    here = POSTING | {"jobLocation": town("Lyon", None, None, "FR")}
    remote = POSTING | {"jobLocationType": "TELECOMMUTE", "applicantLocationRequirements": required}
    ads, report = imported(job_posting, tmp_path, [here, remote], places)
    assert [ad["remote"] for ad in ads] == [None] + [True] * is_kept
    assert reasons(report, "ad") == ["is remote for residents of another country"] * (not is_kept)


@pytest.mark.parametrize(("country", "is_kept"), [("IN", False), ("FR", True)])
def test_a_remote_job_that_names_only_a_country_is_for_its_residents(tmp_path, country, is_kept):
    remote = POSTING | {"jobLocationType": "TELECOMMUTE", "jobLocation": at(addressCountry=country)}
    assert len(imported(job_posting, tmp_path, [POSTING, remote], COMMUNES)[0]) == 1 + is_kept


def test_a_state_after_the_word_remote_is_no_country(read):
    table = "town,country,lat,lon\nChicago,US,41.9,-87.6\n"
    assert read(table, jobLocationType="TELECOMMUTE", jobLocation="Remote, IL")[0]["remote"]
