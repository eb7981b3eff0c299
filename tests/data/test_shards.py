"""Several files, or several tables, as one data set."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fairjax
from fairjax import InputError
from fairjax.data.tables import read_table
from tests import forms
from tests.helpers import reviews, run_cli

TABLE = reviews(240)
PARTS = {"train": TABLE[:160], "validation": TABLE[160:200], "test": TABLE[200:]}
SPLIT = np.repeat(list(PARTS), [160, 40, 40])
ROLES = {"label": "label", "group": "gender", "columns": "a,b"}


def write(folder, files):
    for name, table in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = forms.arrow(table, pa.ipc.new_stream) if name.endswith(".arrow") else table.to_parquet()
        (folder / name).write_bytes(content)


def assert_is_the_table(data, **options):
    assert fairjax.load(data, **ROLES).fingerprint() == fairjax.load(TABLE, **ROLES, **options).fingerprint()


@pytest.mark.parametrize(
    "layout",
    ["data/{split}-0000{n}-of-00002.parquet", "{split}/000{n}.parquet", "{split}/data-0000{n}.arrow"],
)
def test_a_folder_of_shards_brings_its_splits(layout, tmp_path):
    for split, part in PARTS.items():
        write(
            tmp_path / "new[1]",
            {layout.format(split=split, n=n): half for n, half in enumerate((part[:9], part[9:]))},
        )
    (tmp_path / "new[1]/README.md").write_text("A data set")
    assert_is_the_table(tmp_path / "new[1]", split=SPLIT)


def test_a_pattern_takes_its_files_in_the_order_of_their_numbers(tmp_path, capsys):
    write(tmp_path, {f"part-{n}.parquet": TABLE[20 * n : 20 * n + 20] for n in range(12)})
    write(tmp_path, {"other.parquet": TABLE[["a"]]})
    assert_is_the_table(tmp_path / "part-*.parquet")
    assert "part-3.parquet and 8 more" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"other.parquet and .*part-0.parquet differ: only one has the col"):
        read_table(tmp_path)


def test_a_split_column_of_the_shards_is_kept(tmp_path):
    write(tmp_path, {f"{split}.parquet": part.assign(split="mine") for split, part in PARTS.items()})
    assert set(read_table(tmp_path)["split"]) == {"mine"}


def test_the_subsets_of_a_data_set_are_not_pooled_unasked(tmp_path):
    write(tmp_path, {"en/train-0.parquet": TABLE, "de/train-0.parquet": TABLE})
    with pytest.raises(InputError, match=r"several folders: .*de, .*en. Name one"):
        read_table(tmp_path)
    assert len(read_table(tmp_path / "*/train-*")) == 2 * len(TABLE)


@pytest.mark.parametrize("pattern", ["", "*/*/*.parquet"])
def test_partitions_bring_their_split_and_their_columns(pattern, tmp_path):
    table = TABLE.assign(split=SPLIT, row=range(240), gender=TABLE["gender"].replace("M", "M/other"))
    table.to_parquet(folder := tmp_path / "seed=1", partition_cols=["split", "gender"])
    found = read_table(folder / pattern).sort_values("row", ignore_index=True)
    pd.testing.assert_frame_equal(found, table, check_like=True, check_dtype=False)
    split = fairjax.load(folder / pattern, **ROLES).splits[0]
    assert (len(split.train), len(split.dev), len(split.test)) == (160, 40, 40)


@pytest.mark.parametrize("layout", ["env=dev/{}.parquet", "{}/env=dev/0.parquet"])
def test_a_partition_does_not_overrule_the_name_of_a_split(layout, tmp_path):
    write(tmp_path, {layout.format(split): part for split, part in PARTS.items()})
    split = fairjax.load(tmp_path / layout.format("*"), **ROLES).splits[0]
    assert (len(split.train), len(split.dev), len(split.test)) == (160, 40, 40)


def test_splits_that_are_pooled_get_a_note(tmp_path):
    tmp_path = tmp_path / "test_data"
    write(tmp_path, {"train.parquet": TABLE[:99], "test.parquet": TABLE[99:199], "more.parquet": TABLE[199:]})
    assert "more.parquet, train, test are not just" in fairjax.load(tmp_path, **ROLES).notes[0]


def test_no_shard_is_overwritten_by_the_output(tmp_path):
    write(tmp_path, {"test-0.parquet": TABLE})
    done = run_cli("predict", "model", tmp_path, "--out", tmp_path / "test-0.parquet")
    assert "would overwrite the input" in done.err


class HubDataset:
    """What fairjax uses of a `datasets.Dataset`."""

    def __init__(self, table):
        self.table = table

    @property
    def column_names(self):
        return list(self.table)

    def to_pandas(self):
        return self.table.reset_index(drop=True)


@pytest.mark.parametrize("wrap", [HubDataset, pa.table, pd.DataFrame])
def test_a_mapping_of_splits_brings_them(wrap):
    assert_is_the_table({name: wrap(part) for name, part in PARTS.items()}, split=SPLIT)
    assert_is_the_table({"train": wrap(TABLE)})
    odd = fairjax.load({"train": wrap(TABLE[:99]), "extra": wrap(TABLE[99:])}, **ROLES)
    assert "train, extra are not just train, dev and test" in odd.notes[0]
