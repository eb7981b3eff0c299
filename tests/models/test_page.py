"""docs/models.md, run as a script."""

import numpy as np
import pytest

from tests.pages import run_page

pytestmark = pytest.mark.usefixtures("without_plots")


def test_the_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = run_page("models.md")
    assert page["saliency"].shape == (200, 8) and page["every_seed"].shape == (3, 200, 2)
    assert page["by_hand"].summary["test_accuracy"][0] > 0.7 and (tmp_path / "shifted/report.html").exists()
    np.testing.assert_array_equal(*(page[name].predict(page["rows"]) for name in ("model", "restored")))
    np.testing.assert_allclose(page["erased"][::2].mean(axis=0), page["erased"][1::2].mean(axis=0), atol=1e-4)
