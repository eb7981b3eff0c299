import re
import sys

from experiments import all_methods
from fairjax.catalog import CATALOG
from fairjax.catalog.plan import plan_methods
from tests.helpers import QUICK_FLAGS

NAMES = [*all_methods.NO_AXIS, *all_methods.OWN_AXIS]


def test_every_method_gets_three_settings():
    assert CATALOG.keys() - set(NAMES) == {"rw-cb", "ds-cb", "strong", "ensemble", "cells", "cda", "mask"}
    rows = plan_methods(*all_methods.plan(NAMES), finetune=False)
    assert {row.name: len(row.points(None)) for row in rows} == dict.fromkeys(NAMES, 3)


def test_the_table_has_intervals_unless_it_is_for_dev_only(small, tmp_path, monkeypatch, capsys):
    def table(*flags):
        options = ["--methods", "rw-skew,leace-plain", "--seeds", "2", "--out", str(tmp_path), *QUICK_FLAGS]
        monkeypatch.setattr(sys, "argv", ["all_methods", *options, *flags])
        all_methods.main()
        return capsys.readouterr().out

    monkeypatch.setattr(all_methods.common, "load", lambda *_: small)
    assert re.search(r"`rw-skew` +\| skew 0\.\d .*\| \d+\.\d \[\d+\.\d, \d+\.\d\]", table())
    assert "leace-plain" in (for_dev := table("--dev")) and "[" not in for_dev
