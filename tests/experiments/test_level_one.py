from pathlib import Path

from scipy.stats import norm

from experiments import level_one


def test_plain_functions_and_optax_reach_the_known_answer(monkeypatch):
    monkeypatch.setattr(level_one, "SEEDS_PER_DEVICE", 2)
    accuracy, gap = level_one.main()
    assert accuracy.mean() > 100 * norm.cdf(0.7) - 1 and gap.mean() < 3
    assert len(Path(level_one.__file__).read_text("utf-8").splitlines()) < 100
