import gzip
import shutil
from pathlib import Path

import pytest

from muse_jobs import InvalidInputError
from muse_jobs.features.terms import occupation_path
from muse_jobs.text.normalising import gendered_forms
from muse_training.occupations.taxonomy import read_taxonomy

ESCO_HEADER = (
    "conceptType,conceptUri,iscoGroup,preferredLabel,altLabels,hiddenLabels,modifiedDate\n"
)
ESCO = {
    "occupations_fr.csv": ESCO_HEADER
    + 'Occupation,u:1,7511,boulanger/boulangère,"mitron\nartisan\u00a0 du\tpain\nmitron",,2016\n'
    + "Occupation,u:2,0110,officier,,gradé,2016\n",
    "occupations_en.csv": ESCO_HEADER + "Occupation,u:1,7512,baker,,,2023\n",
    "occupationSkillRelations_en.csv": "occupationUri,relationType,skillType,skillUri\n"
    "u:1,essential,knowledge,s:dough\nu:1,optional,knowledge,s:icing\n",
}
ROME = {
    "unix_cr_gd_dp_v9_utf8.csv": '"code_rome","libelle_rome"\n"A1101","Conduite d\'\'engins"\n',
    "unix_referentiel_appellation_v9_utf8.csv": "code_rome,libelle_appellation_long\nA1101,Grue\n",
    "unix_item_v9_utf8.csv": "code_ogr,code_type_referentiel\n7,1\n7,1\n8,2\n9,5\n",
    "unix_coherence_item_v9_utf8.csv": "code_rome,code_ogr\nA1101,7\nA1101,8\nA1101,9\n",
}
ROME_4 = {
    "unix_cr_gd_dp_v460_utf8.csv": "code_rome,libelle_rome\nF1610,Couvreur / Couvreuse\n",
    "unix_referentiel_appellation_v460_utf8.csv": "code_rome,libelle_appellation_long\n"
    "F1610,Zingueur / Zingueuse\n",
    "unix_item_v460_utf8.csv": "code_ogr,libelle,code_rubrique\n"
    "7,Poser des tuiles,1\n8,Règles d'étanchéité,3\n9,En extérieur,\n",
    "unix_coherence_item_v460_utf8.csv": "code_rome,code_ogr\nF1610,7\nF1610,8\nF1610,9\n",
}


def download(files, folder, packing):
    folder.mkdir()
    for name, text in files.items():
        if packing == "gzip":
            (folder / f"{name}.gz").write_bytes(gzip.compress(text.encode()))
        elif packing == "windows":
            (folder / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
        else:
            (folder / name).write_text(text, encoding="utf-8")
    if packing == "zip":
        return Path(shutil.make_archive(folder, "zip", folder))
    return folder


@pytest.mark.parametrize("packing", ["plain", "gzip", "windows", "zip"])
def test_an_esco_download_gives_labels_groups_and_essential_skills(tmp_path, packing):
    taxonomy = read_taxonomy(download(ESCO, tmp_path / "esco", packing))
    assert taxonomy.labels.rows() == [
        ("u:1", "en", "baker", True),
        ("u:1", "fr", "artisan du pain", False),
        ("u:1", "fr", "boulanger/boulangère", True),
        ("u:1", "fr", "mitron", False),
        ("u:2", "fr", "gradé", False),
        ("u:2", "fr", "officier", True),
    ]
    assert taxonomy.groups == {"u:1": "7512", "u:2": "0110"}
    assert taxonomy.skills == {"u:1": ["s:dough"]}
    assert occupation_path("u:1", taxonomy.groups) == ("7", "751", "u:1")


def test_a_rome_download_gives_titles_the_tree_and_skills_but_not_workplaces(tmp_path):
    taxonomy = read_taxonomy(download(ROME, tmp_path / "rome", "gzip"))
    assert taxonomy.labels["label", "preferred"].rows() == [
        ("Conduite d'engins", True),
        ("Grue", False),
    ]
    assert taxonomy.skills == {"A1101": ["7", "8"]}
    assert occupation_path("A1101", taxonomy.groups) == ("A", "A11", "A1101")


@pytest.mark.parametrize("packing", ["plain", "gzip", "windows", "zip"])
def test_rome_4_gives_titles_the_tree_and_the_names_of_skills(tmp_path, packing):
    taxonomy = read_taxonomy(download(ROME_4, tmp_path / "rome", packing))
    assert taxonomy.labels.rows() == [
        ("F1610", "fr", "Couvreur / Couvreuse", True),
        ("F1610", "fr", "Zingueur / Zingueuse", False),
    ]
    assert occupation_path("F1610", taxonomy.groups) == ("F", "F16", "F1610")
    assert taxonomy.skills == {"F1610": ["7", "8"]}
    assert taxonomy.skill_labels["label"].to_list() == ["Poser des tuiles", "Règles d'étanchéité"]


def test_a_table_of_ones_own_may_have_the_name_of_an_esco_file(tmp_path):
    own = {"occupations_fr.csv": "occupation,label,description\nB1,boulanger,Fait le pain.\n"}
    folder = download(own, tmp_path / "own", "plain")
    for path in (folder, folder / "occupations_fr.csv"):
        taxonomy = read_taxonomy(path)
        assert taxonomy.labels.rows() == [("B1", "fr", "boulanger", False)]
        assert taxonomy.descriptions.rows() == [("B1", "fr", "Fait le pain.")]


def test_escos_file_of_skills_is_a_taxonomy_by_itself(tmp_path):
    rows = "conceptUri,preferredLabel,altLabels,description\ns:1,knead dough,work dough,By hand.\n"
    folder = download({"skills_en.csv": rows}, tmp_path / "esco", "gzip")
    for path in (folder, folder / "skills_en.csv.gz"):
        taxonomy = read_taxonomy(path)
        assert taxonomy.labels.is_empty()
        assert taxonomy.skill_labels["label"].to_list() == ["knead dough", "work dough"]
        assert taxonomy.skill_descriptions.rows() == [("s:1", "en", "By hand.")]


def test_a_table_needs_only_codes_and_labels(tmp_path):
    (tmp_path / "jobs.csv").write_text("Occupation,Label\n007,spy\n")
    assert read_taxonomy(tmp_path / "jobs.csv").labels.rows() == [("007", "und", "spy", False)]


@pytest.mark.parametrize(
    ("skills", "names"),
    [("A11-1|s:2|welding", ["welding"]), ("HTML5|C++|web design", ["C++", "HTML5", "web design"])],
)
def test_a_tables_skills_are_their_own_names_unless_they_are_codes(tmp_path, skills, names):
    (tmp_path / "jobs.csv").write_text(f"occupation,label,skills\n1,fitter,{skills}\n")
    assert read_taxonomy(tmp_path / "jobs.csv").skill_labels["label"].to_list() == names


def test_names_and_addresses_share_no_sector_by_their_first_letter():
    assert occupation_path("http://x/1", {})[0] != occupation_path("http://x/2", {})[0]
    assert occupation_path("1", {"1": "Health"})[:2] == ("Health", "Health")


def test_what_is_no_taxonomy_is_refused_by_name(tmp_path):
    (tmp_path / "half").mkdir()
    (tmp_path / "half/unix_cr_gd_dp_v9_utf8.csv").write_text(ROME["unix_cr_gd_dp_v9_utf8.csv"])
    (tmp_path / "empty").mkdir()
    (tmp_path / "codes.csv").write_text("occupation\n1\n")
    (tmp_path / "broken.zip").write_text("x")
    for name, message in {
        "half": "needs one ROME unix_referentiel_appellation",
        "empty": "not a taxonomy",
        "codes.csv": "missing column label",
        "broken.zip": "cannot be read",
        "absent": "no such file",
    }.items():
        with pytest.raises(InvalidInputError, match=f"{name}: {message}"):
            read_taxonomy(tmp_path / name)


@pytest.mark.parametrize(
    ("label", "forms"),
    [
        ("chef de rang/cheffe de rang", ["chef de rang", "cheffe de rang"]),
        ("Agent / Agente de tri", ["Agent de tri", "Agente de tri"]),
        ("club doorman/doorwoman", ["club doorman", "club doorwoman"]),
        ("Tailleur-graveur / Tailleuse-graveuse", ["Tailleur-graveur", "Tailleuse-graveuse"]),
        ("Berater/in", ["Berater"]),
        ("Lehrer*innen", ["Lehrer"]),
        ("Ingénieur·e chargé(e) de projet", ["Ingénieur chargé de projet"]),
        ("audio/video technician", ["audio/video technician"]),
        ("check-in agent", ["check-in agent"]),
        ("Arzt/Ärztin", ["Arzt", "Ärztin"]),
        ("Chauffeur/Chauffagiste", ["Chauffeur/Chauffagiste"]),
    ],
)
def test_gendered_pairs_are_split_and_other_slashes_stay(label, forms):
    assert gendered_forms(label) == forms
