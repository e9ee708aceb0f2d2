"""The simulator's jobs in English, French and German. The translations are model-written."""

import numpy as np
import polars as pl

from muse_training.datasets.simulation.occupations import Occupations

_NAMES = """
ouvrier agricole, Landarbeiter; ouvrier laitier, Molkereiarbeiter; chef de culture viticole, Winzer
jardinier, Gärtner; élagueur, Baumpfleger; paysagiste, Landschaftsarchitekt
manœuvre du bâtiment, Bauhelfer; maçon, Maurer; chef de chantier, Bauleiter
peintre, Maler; plombier, Klempner; électricien, Elektriker
couvreur, Dachdecker; charpentier, Zimmerer; géomètre, Vermessungsingenieur
employé de rayon, Regalauffüller; caissier, Kassierer; directeur de magasin, Filialleiter
vendeur, Verkäufer; représentant commercial, Handelsvertreter; chargé de clientèle, Kundenbetreuer
plongeur en restauration, Küchenhilfe; cuisinier, Koch; chef de cuisine, Küchenchef
serveur, Kellner; barman, Barkeeper; maître d'hôtel, Oberkellner
boucher, Metzger; boulanger, Bäcker; pâtissier, Konditor
emballeur, Packer; opérateur de machine, Maschinenbediener; chef de production, Produktionsleiter
soudeur, Schweißer; agent de maintenance, Instandhalter; ingénieur mécanicien, Maschinenbauingenieur
préparateur de commandes, Kommissionierer; cariste, Staplerfahrer; logisticien, Logistikplaner
coursier, Kurier; conducteur de bus, Busfahrer; chauffeur routier, Lastwagenfahrer
aide-soignant, Pflegehelfer; infirmier, Krankenpfleger; sage-femme, Hebamme
préparateur en pharmacie, Apothekenhelfer; technicien de laboratoire, Laborant
pharmacien, Apotheker
agent d'entretien, Reinigungskraft; concierge, Hausmeister; chef des services généraux, Objektleiter
assistant maternel, Tagesmutter; assistant d'éducation, Schulassistent; enseignant, Lehrer
réceptionniste, Rezeptionist; secrétaire, Sekretär; responsable administratif, Büroleiter
gestionnaire de paie, Lohnbuchhalter; aide-comptable, Buchhalter; comptable, Wirtschaftsprüfer
technicien support, Supporttechniker; administrateur système, Systemadministrator
ingénieur réseau, Netzwerkingenieur; testeur logiciel, Softwaretester
développeur web, Webentwickler; scientifique des données, Datenwissenschaftler
"""


def trades():
    """One row a job: `occupation`, which spells no tree; its `group`, `skills` and three titles."""
    jobs = Occupations.draw(0.3, np.random.default_rng(0))
    names = [each.strip().split(", ") for each in _NAMES.strip().replace("\n", ";").split(";")]
    return pl.DataFrame(
        {
            "code": jobs.codes,
            "occupation": [f"urn:job:{title.replace(' ', '-')}" for title in jobs.titles],
            "group": jobs.codes.astype("U3"),
            "skills": jobs.skill_names[jobs.skills[:, -4:]].tolist(),
            "en": jobs.titles,
            "fr": [french for french, _ in names],
            "de": [german for _, german in names],
        }
    )


def write_taxonomy(path, languages=("en", "fr", "de")):
    labels = trades().unpivot(
        languages,
        index=["occupation", "group", "skills"],
        variable_name="language",
        value_name="label",
    )
    labels.with_columns(preferred=True).write_parquet(path)
    return path


def write_compounds(path):
    """400 made-up occupations, `<role> de <field>`, where each role and field has synonyms."""
    rng = np.random.default_rng(0)

    def synonyms(count):
        syllables = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
        return [["".join(rng.choice(syllables, 4)) for _ in range(3)] for _ in range(count)]

    rows, fields = [], synonyms(40)
    for role, roles in enumerate(synonyms(10)):
        for field, names in enumerate(fields):
            labels = rng.permutation([f"{one} de {other}" for one in roles for other in names])
            rows += [
                (f"{role}-{field}", ("aa", "bb")[field % 2], label, rank == 0)
                for rank, label in enumerate(labels[: rng.integers(2, 4)].tolist())
            ]
    pl.DataFrame(rows, ["occupation", "language", "label", "preferred"], orient="row").write_csv(
        path
    )
    return path
