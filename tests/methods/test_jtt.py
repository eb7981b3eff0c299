from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from fairjax.methods.jtt import Jtt
from tests.helpers import quick
from tests.methods.cases import output_with_losses, rows_of, setup_of

ROWS = replace(rows_of([[8, 2], [2, 8]]), weight=np.linspace(0.5, 1.5, 20))


def selected(wrong):
    first = SimpleNamespace(outputs=lambda index: output_with_losses(ROWS, np.where(wrong, 2.0, 0.1)))
    return Jtt(repeats=4).select_rows(ROWS, replace(setup_of(ROWS), first=first), None)


def test_the_first_models_mistakes_are_repeated_with_their_weights():
    rows = selected(wrong := ROWS.y != ROWS.g)
    np.testing.assert_array_equal(np.bincount(rows.index), np.where(wrong, 4, 1))
    np.testing.assert_array_equal(rows.weight, ROWS.weight[rows.index])


def test_it_says_when_there_is_no_mistake_to_repeat(capsys):
    assert len(selected(np.zeros(20, bool))) == 20
    assert "gets every training row right" in capsys.readouterr().out


def test_a_short_first_stage_finds_the_minorities_without_the_group(small):
    epochs = []
    results = quick(small, "jtt", {"repeats": 3}, seeds=1, on_epoch=epochs.append)
    assert sum(epoch["method"] == "jtt (first stage)" for epoch in epochs) == 1
    index = results._card.outcomes["jtt"].selected[0][0].extra("row_index")
    assert np.mean(small.y[index] != small.g[index]) > 0.22, "they are 20% of the rows"
