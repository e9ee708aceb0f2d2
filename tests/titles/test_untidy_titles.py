"""Titles as employers and seekers write them, against two small invented taxonomies."""

import polars as pl
import pytest

from muse_training import api
from muse_training.occupations.building import FittedMatcher
from muse_training.occupations.taxonomy import read_taxonomy
from muse_training.settings import TitleSettings
from tests.support import refusal, succeed

FRENCH = """
roofer: Couvreur / Couvreuse; Couvreur zingueur / Couvreuse zingueuse; Poseur / Poseuse de tuiles
forklift: Cariste; Cariste d'entrepôt; Conducteur / Conductrice de chariot élévateur
recruiter: Chargé / Chargée de recrutement; Consultant / Consultante en recrutement; Recruteur
hr: Assistant / Assistante ressources humaines; Assistant administratif / Assistante administrative
housekeeper: Employé / Employée de ménage; Aide ménager / Aide ménagère à domicile
nanny: Assistant maternel / Assistante maternelle; Garde d'enfant à domicile
sysadmin: Administrateur / Administratrice système informatique; Administrateur réseau
refuse: Éboueur / Éboueuse; Agent / Agente de collecte de déchets
stage: Régisseur / Régisseuse de scène; Stage manager
contracts: Contract manager; Gestionnaire de contrats
manager: Manager; Responsable d'équipe
school: Agent territorial spécialisé des écoles maternelles (ATSEM)
baker: Boulanger / Boulangère; Ouvrier boulanger / Ouvrière boulangère
butcher: Boucher / Bouchère; Préparateur / Préparatrice en boucherie
"""
ENGLISH = """
mayor: mayor; deputy mayor; town mayor
adviser: political advisor; policy adviser; government advisor
publisher: desktop publisher; desktop publishing operator
helpdesk: ICT help desk agent; IT support technician; help desk operator
software-architect: software architect; application architect
architect: architect; building architect; landscape architect
nurse: nurse responsible for general care; general nurse; staff nurse
radiographer: radiographer; diagnostic radiographer; radiology technologist
technician: maintenance technician; laboratory technician
developer: software developer; programmer; application developer
property: property developer; land developer
designer: graphic designer; interior designer
drafter: drafter; design technician
critic: critic; film critic; art critic; food critic
stage: stage manager; theatre stage manager
contracts: contract manager; contracts administrator
manager: manager; general manager
car: car cleaner; vehicle cleaner
carpet: carpet cleaner; upholstery cleaner
baker: baker; bread maker
"""
LEARNED = [pytest.param("hybrid", marks=pytest.mark.slow), "lexical"]


def table_of(text, language):
    rows = [
        (code, language, label, rank == 0)
        for code, labels in (line.split(": ") for line in text.strip().splitlines())
        for rank, label in enumerate(labels.split("; "))
    ]
    return pl.DataFrame(rows, ["occupation", "language", "label", "preferred"], orient="row")


def fit(text, language, name):
    taxonomy = read_taxonomy(table_of(text, language))
    return FittedMatcher.of(taxonomy, TitleSettings(matcher=name)).matcher


@pytest.fixture(scope="module", params=LEARNED)
def french(request):
    return fit(FRENCH, "fr", request.param)


@pytest.fixture(scope="module", params=LEARNED)
def english(request):
    return fit(ENGLISH, "en", request.param)


def job(matcher, title):
    (found,) = matcher.matches([title])
    return found and found.occupation


@pytest.mark.parametrize("trade", ["Couvreur", "Cariste", "Manœuvre", "Ouvrier"])
@pytest.mark.parametrize(
    "written",
    [
        *("{} F/H - EXEMPLE RECRUTEMENT 974", "{} EXEMPLE RECRUTEMENT", "{}-EXEMPLE RECRUTEMENT"),
        *("{} F/H - EXEMPLE RESSOURCES HUMAINES", "Agence Exemple Intérim : {} (H/F)"),
    ],
)
def test_an_agencys_name_changes_nothing(french, trade, written):
    plain, named = french.candidates([trade, written.format(trade)], 3)
    assert named == plain


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("femme de ménage", "housekeeper"),
        ("nounou", "nanny"),
        ("admin sys", "sysadmin"),
        ("éboueur Marseille sans diplôme", "refuse"),
        ("Stage manager", "stage"),
        ("Stage - assistant RH", "hr"),
        ("Contract manager", "contracts"),
        ("Couvreur chez Zorglub", "roofer"),
        ("Cabinet de recrutement recherche un boucher", "butcher"),
        ("ATSEM", "school"),
        ("Chargé de recrutement H/F", "recruiter"),
    ],
)
def test_french_as_people_write_it(french, title, expected):
    assert job(french, title) == expected


@pytest.mark.parametrize(
    ("title", "allowed"),
    [
        ("Advisor to the Mayor", {"adviser", None}),
        ("Desktop Support", {"helpdesk", None}),
        ("Java Architect", {"software-architect", None}),
        ("Registered Nurse", {"nurse"}),
        ("X-ray Technician", {"radiographer"}),
        (".NET Developer", {"developer"}),
        ("Retired", {None}),
        ("Design Reviewer", {None}),
        ("Stage manager", {"stage"}),
        ("Contract manager", {"contracts"}),
    ],
)
def test_english_as_people_write_it(english, title, allowed):
    assert job(english, title) in allowed


def test_two_trades_in_one_title_are_both_candidates(english, french):
    assert english.parse("Car/Carpet cleaner").whole == "car carpet cleaner"
    (cleaners,) = english.candidates(["Car/Carpet cleaner"], 2)
    (shop,) = french.candidates(["Boulanger / Boucher (H/F)"], 2)
    assert {each.occupation for each in cleaners} == {"car", "carpet"}
    assert {each.occupation for each in shop} == {"baker", "butcher"}


def test_a_deputy_keeps_the_trade_that_follows(french):
    assert job(french, "Adjoint.e au régisseur de scène") == "stage"


def test_first_words_are_kin_if_they_start_the_labels_of_the_same_occupations(french):
    worker, unknown = french.labels.kinship(["poseur", "zorglub"])
    by_job = dict(zip(french.labels.occupations, worker, strict=True))
    assert by_job["roofer"] == 0 and by_job["manager"] == by_job["baker"] < -3
    assert not unknown.any()


def test_a_compound_of_known_words_is_not_taken_for_a_name(english):
    assert english.parse("Baker (breadmaking) - Zorglubbington").whole == "baker breadmaking"


CODED = pl.DataFrame(
    {
        "title": ["mitron", "mitron de nuit", "Mitron H/F - Zorglub", "apprenti mitron", "spy"],
        "occupation": [*["baker"] * 4, "not in the taxonomy"],
    }
)


@pytest.mark.parametrize("name", LEARNED)
def test_coded_titles_teach_words_that_the_taxonomy_lacks(name):
    def best(coded):
        options = {"coded": coded, "download": True, "settings": {"titles": {"matcher": name}}}
        return api.match_titles(["Mitron du matin"], table_of(FRENCH, "fr"), **options)

    assert best(None)["occupation"].to_list() == [None]
    assert best(CODED)["occupation"].to_list() == ["baker"]


def test_a_fitted_matcher_keeps_no_coded_title():
    taxonomy = read_taxonomy(table_of(FRENCH, "fr"))
    fitted = FittedMatcher.of(taxonomy, TitleSettings(matcher="lexical"), coded=CODED)
    assert "mitron" not in fitted.matcher.labels.table.write_csv().lower()
    assert b"mitron" not in (fitted.folder / "matcher.json").read_bytes().lower()


def test_the_commands_take_coded_titles(tmp_path):
    table_of(FRENCH, "fr").write_csv(taxonomy := tmp_path / "taxonomy.csv")
    CODED.write_csv(coded := tmp_path / "coded.csv")
    options = "--taxonomy", taxonomy, "--matcher", "lexical", "--in", coded, "--coded"
    succeed("titles", "match", *options, coded, "--out", out := tmp_path / "out.csv")
    assert pl.read_csv(out)["occupation"].to_list() == [*["baker"] * 4, None]
    report = succeed("titles", "evaluate", *options, coded, "--out", tmp_path / "report")
    assert "5 titles are among the coded titles" in report.stderr
    CODED.tail(1).write_csv(wrong := tmp_path / "wrong.csv")
    line = refusal("titles", "match", *options, wrong, "--out", out)
    assert "wrong.csv: none of its occupations is in the taxonomy" in line
