import gzip
import json
import random
import shutil

import polars as pl
import pytest
from typer.testing import CliRunner

from muse_jobs import InvalidInputError
from muse_jobs.cli.app import build_app
from muse_jobs.io.tables.reading import read_table
from muse_jobs.model.folder import Model
from muse_jobs.schema.columns import ADS
from muse_training.datasets.importers import france_travail, job_posting
from tests.importing.support import PLACES, from_files, imported, write
from tests.promises.asking import FORMATS
from tests.support import InProcess, write_shards

OFFERS = [
    {
        "id": f"00{number}",
        "intitule": "Boulanger",
        "lieuTravail": {"commune": commune},
        "salaire": {"libelle": label},
        "competences": [{"libelle": "Pétrir"}, {"libelle": "Cuire"}],
    }
    for number, (commune, label) in enumerate(
        [("29019", "Horaire de 13 Euros"), ("26362", "De 14 Euros"), (None, None)]
    )
]
LINES = "".join(f"{json.dumps(offer)}\r\n\r\n" for offer in OFFERS).encode()


def run(*arguments):
    arguments = ["import", "france-travail", *map(str, arguments)]
    result = CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture
def offers(tmp_path):
    return write(tmp_path / "offers.json", {"resultats": OFFERS})


@pytest.fixture
def places(tmp_path):
    (tmp_path / "places.csv").write_text(PLACES, encoding="utf-8")
    return tmp_path / "places.csv"


def test_imported_ads_are_sharded_and_recommended(offers, places, tmp_path):
    model = Model.open(shutil.copytree(FORMATS / "1/model", tmp_path / "model"))
    printed = run(offers, "--places", places, "--out", tmp_path / "ads.parquet")
    assert "3 ads of 3 records, with hourly wages in EUR" in printed
    assert f'wage has no period: 1\n  {offers}, ad 2: {{"libelle": "De 14 Euros"}}' in printed
    shards = write_shards(model, read_table(tmp_path / "ads.parquet", ADS), tmp_path / "shards")
    (found,) = InProcess(model, shards).ad_ids(pl.DataFrame({"title": ["Baker"]}))
    assert sorted(found) == ["000", "001", "002"]


def test_csv_holds_the_same_table_and_json_is_all_that_is_printed(offers, tmp_path):
    run(offers, "--out", tmp_path / "ads.parquet")
    report = json.loads(run(offers, "--out", tmp_path / "ads.csv", "--json"))
    assert report["fields"]["wage"] == {"read": 1, "unread": 1, "absent": 1}
    tables = [read_table(tmp_path / name, ADS).to_dicts() for name in ("ads.csv", "ads.parquet")]
    assert tables[0] == tables[1]


@pytest.mark.parametrize(
    "files",
    [
        {"list.json": b"\xef\xbb\xbf" + json.dumps(OFFERS, indent=1).encode()},
        {"lines.jsonl": LINES},
        {"lines.jsonl.GZ": gzip.compress(LINES)},
        {f"{offer['id']}.json": json.dumps(offer).encode() for offer in OFFERS},
    ],
)
def test_every_way_to_save_offers_gives_the_same_table(offers, tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    ads, _ = from_files(france_travail, [tmp_path / name for name in files])
    assert ads == from_files(france_travail, [offers])[0]


def test_text_that_no_command_would_take_is_reported_and_its_ad_is_kept(tmp_path):
    run_of_marks = "o" + "\u0301\0\u0323" * 24_000
    offer = OFFERS[0] | {"intitule": "\u0958" * 1_000, "description": run_of_marks}
    offers = write(tmp_path / "offers.json", offer | {"salaire": {"libelle": run_of_marks}})
    report = json.loads(run(offers, "--out", tmp_path / "ads.parquet", "--json"))
    reasons = {each["field"]: each["reason"] for each in report["problems"]}
    assert reasons["text"] == reasons["wage"] == "must have at most 30 combining marks in a row"
    assert reasons["title"].startswith("must have at most 1,000 characters in Unicode's normal")
    (ad,) = read_table(tmp_path / "ads.parquet", ADS).to_dicts()
    assert (ad["title"], ad["text"], ad["skills"]) == (None, None, ["Pétrir", "Cuire"])


def test_a_file_with_no_ad_is_named(offers, tmp_path):
    (tmp_path / "empty.json").touch()
    printed = run(offers, tmp_path / "empty.json", "--out", tmp_path / "ads.csv")
    assert f"file holds no ad: 1\n  {tmp_path / 'empty.json'}" in printed


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cut.jsonl", LINES[:30], "cut.jsonl, ad 1 is not valid JSON"),
        ("deep.json", b'{"a":' * 5_000, "deep.json, ad 1 is not valid JSON"),
        ("cut.json.gz", gzip.compress(LINES)[:-10], "not a whole gzip file"),
        ("huge.json.gz", gzip.compress(b" " * 2**25 + LINES), "huge.json.gz: unpacks to more than"),
        ("latin.json", '"é"'.encode("latin-1"), "not UTF-8"),
        ("empty.json", b'{"resultats": []}', "found no ads"),
        ("other.json", b'{"@type": "JobPosting"}', "found no ads .* no `intitule`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_and_nothing_is_written(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InvalidInputError, match=cause):
        run(tmp_path / name, "--out", tmp_path / "ads.csv")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_wrong_options_are_refused(offers, places, tmp_path):
    for options, cause in [
        (["--currency", "euros"], "three letters"),
        (["--wage-range", 50, 10], "the lower first"),
        (["--places", places, "--out", places], "would overwrite"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            run(offers, "--out", tmp_path / "ads.csv", *options)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("town,region\nBrest,West\n", "needs latitude and longitude"),
        ("city,lat,lon\nBrest,48,-4\n", "needs town, code or postal_code"),
        ("town,nom,lat,lon\nBrest,Brest,48,-4\n", "both town and nom"),
        ("town,lat,lon\nBrest,148,-4\n", "row 1: lat must be a number"),
    ],
)
def test_a_wrong_table_of_places_is_refused(tmp_path, table, cause):
    with pytest.raises(InvalidInputError, match=cause):
        imported(france_travail, tmp_path, OFFERS, table)


KEYS = """description dateCreation lieuTravail entreprise salaire competences formations permis
langues experienceLibelle dureeTravailLibelle qualificationCode secteurActivite typeContrat
identifier title datePosted validThrough baseSalary jobLocation hiringOrganization employmentType
workHours skills occupationalCategory experienceRequirements educationRequirements industry
dateModified jobLocationType dureeTravailLibelleConverti dateActualisation"""
INNER_KEYS = """libelle code exigence niveauLibelle commune latitude longitude nom name value @id
@value minValue maxValue unitText currency address geo postalCode addressCountry addressLocality
addressRegion commentaire codeValue inCodeSet"""
ODDITIES = [None, True, 0, -1, 20, 1e300, 10**400, float("nan"), "", " ", "\ud83d", "\0", "x" * 300]
ODDITIES += ["o" + "\u0301" * 31, "\u0958" * 150, "&#x301;<b>" * 31, "&#" + "1" * 5_000]


def anything(rng, depth=3):
    match rng.randrange(3) if depth else None:
        case 0:
            return [anything(rng, depth - 1) for _ in range(rng.randrange(3))]
        case 1:
            return {key: anything(rng, depth - 1) for key in rng.sample(INNER_KEYS.split(), 6)}
    return rng.choice([*ODDITIES, "HOUR", "EUR", "20", "Brest", "29200"])


@pytest.mark.parametrize("source", [france_travail, job_posting], ids=["offers", "postings"])
def test_no_value_loses_an_ad_or_spoils_the_table(source, places, tmp_path):
    rng = random.Random(0)
    records = [
        {key: anything(rng) for key in KEYS.split()}
        | {"id": number, "intitule": "Cook", "@type": "JobPosting", "url": f"/{number}"}
        for number in range(500)
    ]
    (tmp_path / "ads.json").write_text(json.dumps(records))
    ads, report = from_files(source, [tmp_path / "ads.json"], places)
    assert pl.read_parquet(tmp_path / "ads.parquet").to_dicts() == ads
    assert json.loads(report.model_dump_json())["ads"] == 500
