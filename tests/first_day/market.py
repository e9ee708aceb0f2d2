"""A small invented job board. The towns are real, with rounded figures."""

from datetime import timedelta

import polars as pl

from tests.support import TODAY

PLACES = pl.DataFrame(
    [
        ("Lyon", "69001|69002", "69", 520_000, 45.76, 4.84),
        ("Villeurbanne", "69100", "69", 150_000, 45.77, 4.88),
        ("Vienne", "38200", "38", 30_000, 45.52, 4.87),
        ("Grenoble", "38000", "38", 160_000, 45.19, 5.72),
        ("Mâcon", "71000", "71", 34_000, 46.31, 4.83),
        ("Paris", "75001", "75", 2_100_000, 48.86, 2.35),
        ("Orange", "84100", "84", 29_000, 44.14, 4.81),
        ("Sens", "89100", "89", 27_000, 48.20, 3.28),
        ("Le Mans", "72000", "72", 145_000, 48.00, 0.20),
        ("Saint-Priest", "69800", "69", 47_000, 45.70, 4.94),
        ("Saint-Priest", "07000", "07", 1_300, 44.72, 4.55),
        ("Saint-Denis", "93200", "93", 113_000, 48.94, 2.36),
        ("Saint-Denis", "97400", "974", 153_000, -20.88, 55.45),
    ],
    ["town", "postal_code", "department", "population", "latitude", "longitude"],
    orient="row",
)
LONG_TEXT = (
    "Notre client, une maison familiale installée depuis trente ans au bord du fleuve, cherche une "
    "personne soigneuse pour poser tuiles, ardoises et gouttières sur des maisons anciennes. Vous "
    "partez chaque matin du dépôt avec deux collègues, vous montez les échafaudages et vous rendez "
    "le chantier propre. Paniers, trajets et mutuelle sont pris en charge dès le premier mois."
)


def _ad(ad_id, title, place, **columns):
    usual = {"contract": "CDI", "full_time": True, "remote": False, "opens": TODAY - timedelta(9)}
    return usual | {"ad_id": ad_id, "title": title, "place": place} | columns


def ads():
    roofer = {"text": LONG_TEXT, "contract": "MIS"}
    rows = [
        _ad("baker-lyon", "Boulanger (H/F)", "Lyon", employer="Fournil Rose", wage=12.0),
        _ad("baker-rich", "Boulanger (H/F)", "69002", employer="Pain Doré", wage=19.0),
        _ad("baker-vienne", "Boulangère", "Vienne", contract="CDD", opens=TODAY - timedelta(1)),
        _ad("baker-paris", "Boulanger", "Paris", full_time=False),
        _ad(
            "seller", "Vendeur", "Lyon", text="Vous secondez le boulanger, avec le sens du contact."
        ),
        _ad("seller-orange", "Vendeur", "Grenoble", employer="Orange", text="Du sens, du sourire."),
        _ad("cashier-orange", "Caissier", "Grenoble", employer="Orange"),
        _ad("waiter", "Serveur en salle", "Villeurbanne", full_time=False),
        _ad("mason", "Aide maçon", "Lyon"),
        _ad("mason-macon", "Maçon", "Mâcon"),
        _ad("forklift-3", "Cariste", "Saint-Priest", text="CACES 3 exigé.", licences=["caces 3"]),
        _ad("forklift-1", "Cariste", "Saint-Priest", text="CACES 1 exigé, et 3 ans de métier."),
        _ad("admin", "Administrateur système", "Paris", text="Linux et Kubernetes.", remote=True),
        _ad("web", "Développeur web", "Lyon", text="PHP et C++.", experience_months=24.0),
        _ad("nurse", "Infirmier de nuit", "Saint-Denis", education=6.0),
        _ad("roofer-1", "Couvreur H/F", "Lyon", employer="Soleil Intérim", **roofer),
        _ad("roofer-2", "Couvreur - ALPES RECRUTEMENT", "Lyon", employer="Adecco", **roofer),
        _ad(
            "roofer-3", "COUVREUR (F/H) #A1234", "Lyon", contract="MIS", text=f"{LONG_TEXT} Merci."
        ),
        _ad("roofer-vienne", "Couvreur H/F", "Vienne", employer="Soleil Intérim", **roofer),
        _ad("roofer-own", "Couvreur H/F", "Lyon", employer="Toits Durand", **roofer),
    ]
    frame = pl.DataFrame(rows, infer_schema_length=None)
    return frame.with_columns(
        region=pl.when(place="Paris").then(pl.lit("north")).otherwise(pl.lit("south"))
    )
