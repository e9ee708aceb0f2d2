from datetime import date
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from muse_training.datasets.importers import france_travail
from muse_training.datasets.importers.draft import Notes
from tests.importing.support import PLACES, imported, place_of, reasons

OFFER = {"id": "007ABCD", "intitule": "Crêpier / Crêpière"}


@pytest.fixture
def read(tmp_path):
    def one_offer(places=None, **fields):
        (ad,), report = imported(france_travail, tmp_path, {"resultats": [OFFER | fields]}, places)
        return ad, report

    return one_offer


def test_a_whole_offer(read):
    ad, report = read(
        PLACES,
        description="Galettes et crêpes.\nService du midi.",
        dateCreation="2026-02-03T08:15:00.000Z",
        lieuTravail={"libelle": "29 - QUIMPER", "latitude": 47.99, "longitude": -4.09},
        romeCode="G1604",
        entreprise={"nom": "Ty Krampouez"},
        typeContrat="SAI",
        experienceExige="E",
        experienceLibelle="18 Mois - en crêperie",
        formations=[
            {"niveauLibelle": "Bac+2 ou équivalents", "exigence": "E"},
            {"niveauLibelle": "Bac+5 et plus ou équivalents", "exigence": "E"},
            {"niveauLibelle": "CAP, BEP et équivalents", "exigence": "S"},
        ],
        langues=[{"libelle": "Breton", "exigence": "E"}, {"libelle": "Gallo", "exigence": "S"}],
        permis=[{"libelle": "A - Moto", "exigence": "E"}, {"libelle": "D - Car", "exigence": "S"}],
        competences=[{"code": "900001", "libelle": "Tourner"}, {"libelle": "Billig | rozell"}],
        salaire={"libelle": "Mensuel de 2080.0 Euros sur 12.0 mois"},
        dureeTravailLibelle="32H Travail le soir",
        qualificationCode="6",
        qualificationLibelle="Employé qualifié",
        secteurActivite="56",
        alternance=True,
    )
    assert ad == {
        "ad_id": "007ABCD",
        "title": "Crêpier / Crêpière",
        "occupation": "G1604",
        "skills": ["900001", "Billig / rozell"],
        "text": "Galettes et crêpes.\nService du midi.",
        "latitude": 47.99,
        "longitude": -4.09,
        "wage": 15.0,
        "hours": 32,
        "education": 5,
        "qualification": "Employé qualifié",
        "experience_months": 18,
        "languages": ["Breton"],
        "licences": ["A"],
        "tags": ["industry:56", "work-study"],
        "contract": "SAI",
        "region": "Bretagne",
        "employer": "Ty Krampouez",
        "remote": None,
        "executive": False,
        "full_time": None,
        "opens": date(2026, 2, 3),
        "closes": None,
    }
    assert report.problems == []


def test_what_is_absent_is_unknown_and_no_problem(read):
    ad, report = read(salaire={}, entreprise={}, lieuTravail={})
    assert {name for name, value in ad.items() if value is not None} == {"ad_id", "title"}
    assert report.problems == []


@pytest.mark.parametrize(
    ("label", "hours", "wage"),
    [
        ("Horaire de 13.25 Euros sur 0.0 mois", "temps partiel", 13.25),
        ("Horaire de 13,00 Euros à 15,00 Euros", None, 14),
        ("Horaire de 13 Euros sur 13 mois", None, 13),
        ("Mensuel de 2275,00 Euros", "Temps plein", 15),
        ("Mensuel de 2 275,00 Euros à 0,00 Euros", None, 15),
        ("Mensuel de 2535.0 Euros sur 12 mois - selon profil", "39H", 15),
        ("Mensuel de 2100.0 Euros sur 13.0 mois", "35H", 15),
        ("Mensuel de 2275.0 Euros sur 6.0 mois", "35H", 15),
        ("Mensuel de 1300.0 Euros", "temps partiel - 20H Autre", 15),
        ("Annuel de 27300.0 Euros à 45500.0 Euros sur 13.0 mois", "35 H", 20),
        ("Annuel de 39000 Euros", "37H30\nTravail en journée", 20),
    ],
)
def test_wages_become_hourly(read, label, hours, wage):
    assert read(salaire={"libelle": label}, dureeTravailLibelle=hours)[0]["wage"] == wage


@pytest.mark.parametrize(
    ("label", "hours", "reason"),
    [
        ("De 26000,00 Euros à 27000,00 Euros", None, "has no period"),
        ("Cachet de 110.0 Euros", None, "has no period"),
        ("Mensuel de", None, "has no amount"),
        ("Mensuel de 2000 Francs", None, "is not in the API's wording"),
        ("Mensuel de 22000.0 Euros", "39H", "is implausible"),
        ("Annuel de 32,00 Euros à 36,00 Euros", None, "is implausible"),
        ("Annuel de 3100,00 Euros à 34000,00 Euros", None, "is implausible"),
        ("Annuel de 31000,00 Euros à 134000,00 Euros", None, "is a range"),
        ("Horaire de 15 Euros à 13 Euros", None, "is a range"),
        ("Mensuel de 900.0 Euros", "Temps partiel", "is for part time"),
    ],
)
def test_a_doubtful_wage_is_reported_with_its_words(read, label, hours, reason):
    ad, report = read(salaire={"libelle": label}, dureeTravailLibelle=hours)
    (problem,) = [each for each in report.problems if each.field == "wage"]
    assert ad["wage"] is None
    assert problem.reason.startswith(reason)
    assert label in problem.examples[0].found
    assert report.fields["wage"].model_dump() == {"read": 0, "unread": 1, "absent": 0}


@pytest.mark.parametrize(
    ("comment", "wage"),
    [
        ("48 - 52 k€ brut annuel", 27.47),
        ("2000€ brut/mois", 13.19),
        ("13,40 €/heure", 13.40),
        ("Entre 48K et 52K€ bruts par an selon profil", 27.47),
        ("Salaire mensuel : 2 000,00 euros + tickets restaurant 9€/jour", 13.19),
        ("2100 € brut mensuel sur 13 mois", 15),
        ("2100€/mois + 13ème mois", 15),
        ("À partir de 13.40€ de l'heure", 13.40),
        ("Taux horaire 13,40 EUR", 13.40),
        ("1600€ net/mois", None),
        ("Prime de 800€ par mois", None),
        ("Tickets restaurant 9€/jour", None),
        ("SMIC + 10%", None),
        ("Jusqu'à 2500€ par mois", None),
        ("12 € - 35h", None),
        ("2000€/mois selon profil, pour 39h", None),
        ("35-40 k€", None),
        ("Selon profil", None),
    ],
)
def test_pay_in_the_comment(read, comment, wage):
    ad, report = read(salaire={"commentaire": comment}, dureeTravailLibelle="35H")
    assert (ad["wage"], report.fields["wage"].unread) == (wage, wage is None)


def test_the_comment_counts_only_where_the_label_has_no_amount(read):
    labels = "Horaire de 15 Euros", "Annuel de"
    ads = [read(salaire={"libelle": each, "commentaire": "13 €/h"})[0] for each in labels]
    assert [ad["wage"] for ad in ads] == [15, 13]


def test_part_time_with_no_hours_is_kept(read):
    ad, _ = read(dureeTravailLibelle="temps partiel\nTravail en journée")
    assert (ad["full_time"], ad["hours"]) == (False, None)


@pytest.mark.parametrize(
    "place", [{"commune": "01053"}, {"codePostal": "01000"}, {"libelle": "01 - BOURG EN BRESSE"}]
)
def test_a_table_of_places_may_have_lost_its_leading_zeros(read, place):
    table = "code,postal_code,lat,lon,town,department,region\n"
    ad, _ = read(f"{table}1053,1000,46.2,5.25,Bourg-en-Bresse,1,84\n", lieuTravail=place)
    assert place_of(ad) == (46.2, 5.25, "84")


def test_hours_that_a_wage_assumes_are_reported_and_not_written(read):
    ad, report = read(salaire={"libelle": "Annuel de 36400 Euros"})
    assert (ad["wage"], ad["hours"]) == (20, None)
    assert reasons(report, "wage") == ["comes with no hours, so 35 a week are used"]


@given(st.integers(400, 10_000), st.integers(20, 48), st.sampled_from(".,"))
def test_an_amount_is_read_to_the_cent(cents, hours, mark):
    amount = f"{cents * hours * 52 / 100:.2f}"
    salary = {"libelle": f"Annuel de {amount.replace('.', mark)} Euros"}
    draft = france_travail.read(OFFER | {"salaire": salary}, Notes(Path(), 1))
    assert draft.pay.low == float(amount)


@pytest.mark.parametrize(
    ("label", "hours", "unread"),
    [
        ("36H45 Autre", 36.75, 0),
        ("24H/semaine", 24, 0),
        ("Temps plein 39H", 39, 0),
        ("Temps plein", 35, 0),
        ("Travail posté (2x8)", None, 0),
        ("Temps partiel", None, 1),
        ("Temps plein - 38H5", None, 1),
        ("151H67", None, 1),
        ("60H/mois", None, 1),
        ("150H", None, 1),
    ],
)
def test_hours(read, label, hours, unread):
    ad, report = read(dureeTravailLibelle=label)
    assert (ad["hours"], report.fields["hours"].unread) == (hours, unread)


@pytest.mark.parametrize(
    ("label", "months"),
    [
        ("Débutant accepté (2 ans)", 0),
        ("Expérience souhaitée de 4 An(s)", 48),
        ("Expérience exigée de 9 Mois", 9),
        ("Expérience exigée", None),
        ("400 An(s)", None),
    ],
)
def test_experience(read, label, months):
    ad, report = read(experienceLibelle=label)
    assert ad["experience_months"] == months
    assert report.fields["experience_months"].unread == (months is None)


def test_hours_on_the_line_after_the_conditions(read):
    assert read(dureeTravailLibelle="Travail de nuit\n24H/semaine")[0]["hours"] == 24


BREST, NOWHERE = (48.4, -4.5, "Bretagne"), (None, None, None)


@pytest.mark.parametrize(
    ("place", "expected", "reason"),
    [
        ({"libelle": "29", "commune": "29019"}, BREST, None),
        ({"libelle": "29 - Brest", "codePostal": "29200"}, BREST, None),
        ({"libelle": "82 - VALENCE"}, (44.1, 0.9, "Occitanie"), None),
        ({"libelle": "75 - PARIS 08"}, (48.87, 2.31, "Île-de-France"), None),
        ({"libelle": "75 - Paris (Dept.)"}, (48.86, 2.35, "Île-de-France"), None),
        ({"libelle": "France", "latitude": 48.4, "longitude": -4.5}, BREST, None),
        ({"libelle": "25 - Doubs"}, (None, None, "Bourgogne-Franche-Comté"), "names no town"),
        ({"libelle": "Ile de France"}, (None, None, "Île-de-France"), "names no town"),
        ({"libelle": "France"}, NOWHERE, "names no town"),
        ({"libelle": "16 - VALENCE"}, NOWHERE, "is not in the table"),
        ({"commune": "29019", "latitude": -4.5, "longitude": 48.4}, BREST, "swapped"),
        ({"commune": "29019", "latitude": 45.0, "longitude": 3.0}, BREST, "over 30 km"),
        ({"commune": "29019", "latitude": 0, "longitude": 0}, BREST, None),
    ],
)
def test_places(read, place, expected, reason):
    ad, report = read(PLACES, lieuTravail=place)
    assert place_of(ad) == expected
    assert [reason in each for each in reasons(report, "place")] == [True] * bool(reason)


def test_with_no_table_swapped_coordinates_are_left_out_and_a_label_is_no_region(read):
    ad, report = read(lieuTravail={"libelle": "France", "latitude": -4.5, "longitude": 48.4})
    assert place_of(ad) == NOWHERE
    assert "has no coordinates; give --places" in reasons(report, "place")


def test_pages_that_overlap_give_the_latest_version_and_stray_records_are_counted(tmp_path):
    late = OFFER | {"intitule": "Late", "dateActualisation": "2026-02-09T00:00:00.000Z"}
    early = OFFER | {"dateActualisation": "2026-02-01T00:00:00.000Z"}
    pages = [{"resultats": [late, {"intitule": "No id"}]}, {"resultats": [early]}, {"message": "!"}]
    ads, report = imported(france_travail, tmp_path, pages)
    assert [ad["title"] for ad in ads] == ["Late"]
    assert (report.records, report.ads) == (4, 1)
    assert [each.ads for each in report.problems if each.field == "ad"] == [1, 1, 1]
