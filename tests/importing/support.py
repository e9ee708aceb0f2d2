"""Made-up records, and a small table of places."""

import json

from muse_jobs.io.tables.reading import read_table
from muse_jobs.schema.columns import ADS
from muse_training.datasets.importers.run import import_ads

PLACES = """code,postal_code,town,department,region,latitude,longitude
29232,29000,Quimper,29,Bretagne,48.0,-4.1
29019,29200,Brest,29,Bretagne,48.4,-4.5
29901,29990,Saint-Évrœul,29,Bretagne,48.2,-3.9
29902,29990,Kervoisin,29,Bretagne,48.22,-3.9
26362,26000,Valence,26,Auvergne-Rhône-Alpes,44.9,4.9
82186,82400,Valence,82,Occitanie,44.1,0.9
25204,25300,Doubs,25,Bourgogne-Franche-Comté,46.9,6.35
75056,75001|75002,Paris,75,Île-de-France,48.86,2.35
75108,75008,Paris 8e Arrondissement,75,Île-de-France,48.87,2.31
"""
POSTING = {"@context": "https://schema.org", "@type": "JobPosting", "title": "Rigger"}


def salary(currency="EUR", **value):
    return {"@type": "MonetaryAmount", "currency": currency, "value": value}


def at(**address):
    return {"@type": "Place", "address": {"@type": "PostalAddress", **address}}


def write(path, document):
    path.write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")
    return path


def imported(source, folder, document, places=None, **options):
    """The rows as the other commands read them, and the report."""
    table = folder / "places.csv"
    table.write_text(places or "", encoding="utf-8")
    files = [write(folder / "ads.json", document)]
    return from_files(source, files, table if places else None, **options)


def from_files(source, files, places=None, **options):
    out = files[0].with_name("ads.parquet")
    report = import_ads(source, files, out, places, **options)
    return read_table(out, ADS).to_dicts(), report


def reasons(report, field):
    return [problem.reason for problem in report.problems if problem.field == field]


def place_of(ad):
    return ad["latitude"], ad["longitude"], ad["region"]
