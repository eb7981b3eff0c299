"""The search for the rows that a model serves worst."""

import numpy as np
import pytest
from scipy.stats import fisher_exact

import fairjax
from fairjax.evaluation.slices import Half, candidates, holm
from tests.audits.texts import posts
from tests.helpers import WORDS, run_cli

TABLE = posts(4000).drop(columns="who").assign(age=np.random.default_rng(1).integers(18, 80, 4000))


def with_errors(table, rate, seed=0):
    return table.assign(guess=table["toxic"] ^ (np.random.default_rng(seed).random(len(table)) < rate))


def significant(table, **options):
    options = {"text": "text", "encoder": "none"} | options
    found = fairjax.audit(table, label="toxic", prediction="guess", slices=True, **options)
    return [one for one in found["slices"] if one["significant"]]


@pytest.mark.parametrize(
    ("inside", "description"),
    [
        (TABLE["text"].str.contains(r"\bword7\b"), "texts with “word7”"),
        (TABLE["text"].str.startswith("she awful"), "texts with “she awful”"),
        (TABLE["text"].str.split().str.len() >= 10, "texts of at least 10 words"),
        (TABLE["site"] == "b", "site is b"),
        (TABLE["age"] >= 74, "age is at least 7"),
    ],
)
def test_a_planted_slice_comes_first_with_the_other_halfs_numbers(inside, description):
    first, *_ = significant(with_errors(TABLE, np.where(inside, 0.45, 0.08), seed=5))
    assert first["description"].startswith(description)
    assert first["rows"] == pytest.approx(inside.sum() / 2, rel=0.2)
    assert first["accuracy_low"] < 0.57 < first["accuracy_high"] + 0.02
    assert first["rest_accuracy"] == pytest.approx(0.92, abs=0.02)


def test_a_topic_is_found_where_no_one_word_marks_it(tiny_encoder):
    rng = np.random.default_rng(9)
    topic = rng.integers(2, size=900)
    texts = [" ".join(rng.choice(WORDS[6 * one :][:6], 3)) + f" {n}" for n, one in enumerate(topic)]
    table = with_errors(TABLE[:900].assign(text=texts)[["text", "toxic"]], np.where(topic, 0.5, 0.05))
    vectors = 1.0 * np.eye(2)[topic]
    found = candidates(900, texts, vectors, [])
    clusters = [n for n, kind in enumerate(found.kinds) if kind == "cluster"]
    assert sorted(found.members[:, clusters].sum(axis=0)) == sorted(np.bincount(topic))
    assert all(
        len({WORDS.index(word) // 6 for word in WORDS if f"“{word}”" in found.descriptions[n]}) == 1
        for n in clusters
    )
    assert significant(table, encoder=tiny_encoder)


def test_a_hard_class_is_no_slice():
    # `awful` marks the toxic posts, and those have five times the errors.
    table = with_errors(TABLE, np.where(TABLE["toxic"], 0.4, 0.08))
    assert significant(table) == []


def test_errors_without_a_pattern_seldom_name_a_slice():
    table = TABLE[:1000]
    named = [bool(significant(with_errors(table, 0.1, seed))) for seed in range(100)]
    assert sum(named) <= 5


def test_an_authors_errors_are_one_piece_of_evidence():
    def audits(**options):
        for seed in range(15):
            rng = np.random.default_rng(seed)
            author = np.arange(2000) // 20
            table = TABLE[:2000].assign(author=author, site=rng.integers(8, size=100)[author])
            table = with_errors(table, rng.choice([0.02, 0.6], 100, p=[0.8, 0.2])[author], seed)
            yield bool(significant(table[["toxic", "guess", "site", "author"]], text=None, **options))

    assert sum(audits(split_by="author")) <= 2 and sum(audits()) > 8


def test_with_one_class_the_test_is_fishers():
    rng = np.random.default_rng(0)
    inside = rng.random(300) < 0.2
    wrong = rng.random(300) < np.where(inside, 0.25, 0.1)
    counts = [[np.sum((inside == a) & (wrong == b)) for b in (True, False)] for a in (True, False)]
    half = Half(np.zeros(300, int), 1.0 * wrong, np.ones(300), np.arange(300))
    assert half.p_value(inside) == pytest.approx(fisher_exact(counts, "greater").pvalue)
    assert holm(np.array([0.03, 0.01, 0.04, 0.5])) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_the_order_of_the_rows_changes_nothing():
    table = with_errors(TABLE, np.where(TABLE["site"] == "b", 0.3, 0.1)).drop_duplicates("text")
    assert significant(table) == significant(table[::-1])


def test_the_command_needs_no_group_and_keeps_names_as_text(tmp_path):
    table = with_errors(TABLE, np.where(TABLE["site"] == "b", 0.3, 0.1)).replace({"site": {"b": "<b>[red]"}})
    table.to_csv(tmp_path / "posts.csv", index=False)
    flags = ["--label", "toxic", "--prediction", "guess", "--slices", "--out", tmp_path]
    done = run_cli("audit", tmp_path / "posts.csv", *flags)
    assert done.status == 0 and "site is <b>[red]" in done.out and "GAP" not in done.out
    assert "site is &lt;b&gt;[red]" in (tmp_path / "report.html").read_text("utf-8")
