"""The column that an ignored header may have been meant for. It is only ever a suggestion."""

from collections.abc import Sequence

from rapidfuzz import fuzz, process

from muse_jobs.features.terms import fold
from muse_jobs.io.tables.headers import plain

_LEAST_LIKENESS = 82
_ALSO_CALLED = {
    "seeker_id": "id user_id candidate_id applicant_id id_candidat id_demandeur bewerber_id",
    "ad_id": "id job_id item_id offer_id vacancy_id id_offre reference stellen_id",
    "title": "job_title position intitule titre poste titel stellentitel",
    "occupation": "occupation_code rome code_rome isco esco metier beruf kldb",
    "skills": "competences kompetenzen kenntnisse",
    "text": "description job_description cv resume texte beschreibung",
    "latitude": "lat breitengrad",
    "longitude": "lon lng long langengrad",
    "wage": "salary pay hourly_wage hourly_rate salaire salaire_horaire lohn stundenlohn gehalt",
    "hours": "weekly_hours heures duree_travail stunden wochenstunden",
    "education": "education_level isced diplome niveau_formation bildung abschluss",
    "experience_months": "experience erfahrung berufserfahrung",
    "languages": "langues sprachen",
    "licences": "permis fuhrerschein",
    "contract": "contract_type contrat type_contrat vertrag vertragsart",
    "contracts": "contract_types contrats vertragsarten",
    "max_distance_km": "distance radius mobilite entfernung",
    "age": "alter",
    "gender": "sex sexe genre geschlecht",
    "region": "state bundesland",
    "employer": "company entreprise employeur arbeitgeber firma",
    "remote": "teletravail homeoffice",
    "executive": "cadre fuhrungskraft",
    "full_time": "temps_plein vollzeit",
    "opens": "start_date date_posted published date_creation date_publication beginn",
    "closes": "end_date valid_through expires date_fin date_cloture ende",
    "kind": "type event event_type action art",
    "date": "time timestamp day datum",
}


def likely_columns(headers: Sequence[str], absent: Sequence[str]) -> dict[str, str | None]:
    names = {
        plain(name): column
        for column in absent
        for name in (column, *_ALSO_CALLED.get(column, "").split())
    }

    def likely(header: str) -> str | None:
        name = plain(fold(header).partition("(")[0])  # Less a unit, as in `Wage (€)`.
        best = process.extractOne(name, [*names], scorer=fuzz.ratio, score_cutoff=_LEAST_LIKENESS)
        return names[best[0]] if best else None

    return {header: likely(header) for header in headers}
