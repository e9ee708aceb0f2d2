"""The words of a query that set a filter, lead to a place, or mean nothing. All are folded."""

from typing import Any

from muse_jobs.features.stems import tokens
from muse_jobs.occupations.cleaning import TRADE_PHRASES


def _listed(phrases: str) -> frozenset[str]:
    return frozenset(" ".join(each.split()) for each in phrases.split(","))


_AGENCY_WORK = "interim, interimaire, mission interim, zeitarbeit, uitzendwerk, ett"
_FIXED_TERM = """cdd, fixed term, duree determinee, befristet, tijdelijk, temporal,
    tempo determinato"""
CONTRACTS: list[tuple[frozenset[str], frozenset[str]]] = [
    (_listed(typed), _listed(f"{typed}, {stored}"))
    for typed, stored in (
        (
            """cdi, permanent, duree indeterminee, unbefristet, festanstellung, indefinido,
            vast contract, tempo indeterminato""",
            "perm, vast, cdii, din",
        ),
        (_FIXED_TERM, "temporary, ddi"),
        (_AGENCY_WORK, "mis, tti, temporary, agency"),
        ("temporary, temp, temporaire", f"{_FIXED_TERM}, {_AGENCY_WORK}, mis"),
        ("saisonnier, saisonniere, seasonal, saisonarbeit, seizoenswerk", "sai"),
        (
            "alternance, alternant, alternante, apprentissage, apprenticeship, ausbildung",
            "apprentice, apprenti",
        ),
        ("stage, stagiaire, internship, intern, praktikum, practicas", "trainee"),
        (
            "freelance, independant, independante, self employed, freiberuflich, zzp",
            "lib, contractor",
        ),
    )
]
"""What people type for a kind of contract, and what ads may have in `contract` for it."""

SETTINGS: dict[str, tuple[str, Any]] = {
    phrase: setting
    for setting, phrases in (
        (
            ("full_time", True),
            """full time, fulltime, temps plein, plein temps, temps complet, vollzeit, voltijd,
            jornada completa, tiempo completo, tempo pieno""",
        ),
        (
            ("full_time", False),
            """part time, parttime, temps partiel, mi temps, teilzeit, minijob, deeltijd,
            media jornada, jornada parcial, tiempo parcial, tempo parziale""",
        ),
        (
            ("remote", True),
            """remote, remotely, full remote, fully remote, work from home, from home, wfh,
            teletravail, a distance, distanciel, homeoffice, home office, thuiswerk, thuiswerken,
            remoto, teletrabajo""",
        ),
        (("remote", False), "on site, onsite, presentiel, vor ort"),
        (
            ("max_experience_months", 0.0),
            """sans experience, debutant, debutante, debutant accepte, no experience, entry level,
            without experience, ohne erfahrung, berufseinsteiger, sin experiencia,
            zonder ervaring""",
        ),
        (
            ("max_education", 2.0),
            """sans diplome, sans qualification, no diploma, no qualifications, ohne abschluss,
            ohne ausbildung, sin estudios, zonder diploma""",
        ),
    )
    for phrase in _listed(phrases)
}
"""By phrase: a field of `QueryFilter`, and its value."""

KEPT = TRADE_PHRASES - {"d interim"} | _listed(
    "agence d interim, formation a distance, vente a distance, conseiller a distance"
)
"""These hold a phrase from above, and are trades all the same."""
NEGATIONS = _listed("no, non, not, pas, sans, hors, sauf, without, kein, keine, ohne, sin, geen")
IGNORED = _listed("sans permis, h f, f h, m w d, m f, near me, pres de chez moi, autour de moi")

NEAR = _listed("pres, proche, autour, alentours, near, around, nahe, cerca, nabij, vicino")
"""A place follows, perhaps after one of `FILLERS`."""
AT = _listed("a, au, aux, sur, vers, en, dans, in, at, bei, im, te, em, secteur, region") | NEAR
"""A place may follow."""
ARTICLES = _listed("le, la, les, l, the, el, los, las, de, het")
FILLERS = (
    AT
    | ARTICLES
    | NEGATIONS
    | _listed(
        """an, and, as, for, from, i, im, looking, me, my, of, or, to, want, with, within, job,
        jobs, vacancy, vacancies, position, hiring, need, am, d, du, des, et, ou, pour, par, avec,
        chez, comme, un, une, je, j, suis, veux, cherche, recherche, emploi, emplois, offre,
        offres, poste, postes, travail, travailler, boulot, annonce, annonces, contrat, environs,
        moins, der, die, das, und, als, fur, mit, von, ich, suche, stelle, stellen,
        stellenangebote, arbeit, del, y, con, para, busco, empleo, trabajo, ofertas, een, van,
        voor, vacature, vacatures, werk, baan, di, lavoro, do, da, vaga, vagas, please,
        svp, taf"""
    )
)


def content_words(text: str) -> list[str]:
    return [word for word in tokens(text) if word not in FILLERS]
