"""An experiment's file, and the arm of each seeker."""

from collections import Counter

import pytest

from muse_jobs import InvalidInputError
from muse_jobs.ab_tests.assignment import Assignment
from muse_jobs.ab_tests.definition import Experiment
from muse_jobs.schema.messages import read_id

SEEKERS = [f"s{number}" for number in range(20_000)]
TWO_ARMS = 'name = "n"\narms.a.ranker = "muse0"\narms.b.ranker = "muse0"\n'


def arms_of(name, **weights):
    arms = {arm: {"ranker": "muse0", "weight": weight} for arm, weight in weights.items()}
    return list(map(Experiment(name=name, arms=arms).arm_of, SEEKERS))


def test_seekers_are_split_by_weight_and_afresh_in_each_experiment():
    both = Counter(zip(arms_of("one", a=1, b=3), arms_of("two", a=1, b=1), strict=True))
    expected = {("a", "a"): 2_500, ("a", "b"): 2_500, ("b", "a"): 7_500, ("b", "b"): 7_500}
    assert both == pytest.approx(expected, abs=200)


def test_an_arm_depends_on_neither_the_release_nor_the_order_of_the_file():
    arms = arms_of("trial", a=1, b=1)
    # By `printf trial:s0 | sha256sum` and so on: a below 8 in the first digit, and else b.
    assert "".join(arms[:16]) == "bababaaaabbbbbba"
    assert arms_of("trial", b=50, a=50) == arms


def test_the_longest_names_fit_in_a_request_id():
    assignment = Assignment("é" * 60, "<" * 60)
    request_id = assignment.stamp("f" * 32 + "-99")
    assert Assignment.of(read_id(request_id, "request_id")) == assignment


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name = ", "cannot be read as TOML"),
        ('name = "n"\narms.a.ranker = "muse0"', "arms: .* at least 2"),
        (TWO_ARMS + 'arms.c.ranker = "muse9"', "arms.c.ranker: no ranker 'muse9'; choose from"),
        (TWO_ARMS + "arms.b.weight = 0", "arms.b.weight: .* greater"),
        (TWO_ARMS + "arms.b.weight = nan", "arms.b.weight"),
        (TWO_ARMS + "arms.b.share = 1", "arms.b.share: no such setting"),
        (TWO_ARMS + 'arms."c:d".ranker = "muse0"', "must not hold ':'"),
        (TWO_ARMS.replace('"n"', '"n "'), "name: .* no outer space"),
        (TWO_ARMS.replace('"n"', f'"{"n" * 61}"'), "name: .* 1 to 60"),
    ],
)
def test_a_bad_definition_is_refused_with_its_cause(tmp_path, text, message):
    (path := tmp_path / "experiment.toml").write_text(text)
    with pytest.raises(InvalidInputError, match=message):
        Experiment.read(path)
