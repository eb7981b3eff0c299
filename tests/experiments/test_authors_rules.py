import re
import sys

import pytest

from experiments import authors_rules
from fairjax.catalog.plan import plan_methods
from tests.helpers import QUICK_FLAGS


@pytest.mark.parametrize("name", authors_rules.PAIRS)
def test_the_default_is_the_form_that_the_docs_name(name):
    method, _, differing = authors_rules.PAIRS[name]
    values = plan_methods([method], {}, finetune=False)[-1].recipe.values()
    assert all(
        values[key] == forms[name != "arl"] and forms[0] != forms[1] for key, forms in differing.items()
    )


def test_it_prints_both_tables_of_the_corpora(small, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(authors_rules.corpora, "load", lambda *_, **__: small)
    monkeypatch.setattr(authors_rules, "PAIRS", {"leace": authors_rules.PAIRS["leace"]})
    monkeypatch.setattr(authors_rules, "OTHERS", {})
    monkeypatch.setattr(
        sys, "argv", ["script", ".", "--only", "corpora", "--corpora", "happydb", *QUICK_FLAGS]
    )
    authors_rules.main()
    printed = capsys.readouterr().out
    assert re.search(r"`leace-authors` +\| \d+\.\d / \d+\.\d", printed) and "standard error" in printed
