"""The path that a GPU or a TPU takes, run and counted on whatever device is at hand."""

import re
from collections import Counter

import jax
import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import fairjax
from experiments.all_methods import OWN_AXIS
from fairjax.model import predictor
from fairjax.nn import layers
from fairjax.system import hardware
from fairjax.train import loop, placing
from fairjax.train import sharding as devices
from fairjax.train import spec as runs
from fairjax.train.sharding import Layout, lay_out
from tests.engine import job
from tests.helpers import QUICK, quick, run_python

pytestmark = pytest.mark.usefixtures("without_plots")

CONSTANT_BOUND = re.compile(
    r"cond \{\s+(%\w+) = stablehlo.constant dense<\d+> .*\s+%\w+ = stablehlo.compare +LT, %iterArg\w*, \1,"
)


@pytest.fixture(scope="module")
def as_on_a_cpu(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hardware, "is_accelerator", lambda: False)
        return job.stored_figures(job.run(tmp_path_factory.mktemp("cpu")).folder)


@pytest.fixture(autouse=True)
def _accelerator(as_on_a_cpu, monkeypatch):
    monkeypatch.setattr(hardware, "is_accelerator", lambda: True)


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)

    def counted(*arguments):
        calls.append(arguments)
        return original(*arguments)

    monkeypatch.setattr(owner, name, counted)
    return calls


def assert_same(results, expected):
    assert_frame_equal(job.stored_figures(results.folder), expected, atol=1e-4)


def test_lanes_of_fixed_length_give_the_results_of_one_run_at_a_time(as_on_a_cpu, tmp_path, monkeypatch):
    opened = count_calls(monkeypatch, devices.Slots, "open")
    assert_same(job.run(tmp_path), as_on_a_cpu)
    assert {slots.layout for (slots,) in opened} == {Layout(1, 2, 2)}, "a stream for each seed"


def test_an_interrupted_sweep_resumes_exactly_in_mid_epoch(tmp_path, monkeypatch):
    def stop():
        raise KeyboardInterrupt

    monkeypatch.setattr(loop, "MOST_STEPS", 4)
    whole = job.run(tmp_path / "whole")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        job.interrupt(patch.setattr, "_train:5", stop)
        job.run(tmp_path / "cut")
    assert list(tmp_path.glob("cut/store/checkpoints/*/[0-9]*"))
    resumed = job.run(tmp_path / "cut")
    assert_frame_equal(*(job.stored_figures(one.folder) for one in (resumed, whole)), check_exact=True)


@pytest.mark.parametrize("rates", [[1e-2], [1e-3, 3e-3, 1e-2]])
def test_an_epoch_of_all_runs_costs_one_round_trip_and_one_shuffle_a_seed(small, rates, monkeypatch):
    watched = {"trips": (jax, "device_get"), "programs": (devices.Slots, "_bound")}
    watched |= {"uploads": (jax, "device_put"), "shuffles": (runs.RunSpec, "batches")}

    def costs(epochs):
        with monkeypatch.context() as patch:
            calls = {name: count_calls(patch, *where) for name, where in watched.items()}
            quick(small, [], {"lr": rates, "epochs": epochs, "stop_on": "last"})
        # An epoch that was shuffled ahead, and never began, may or may not have had its turn.
        calls["shuffles"] = [call for call in calls["shuffles"] if call[-1] < epochs]
        return Counter({name: len(own) for name, own in calls.items()})

    costs(1)
    assert costs(3) - costs(2) == {"trips": 1, "programs": 3, "uploads": 2, "shuffles": 2}


def test_one_program_trains_all_seeds_and_settings_and_none_is_compiled_twice(small, caplog):
    def compiled(settings):
        caplog.clear()
        with jax.log_compiles():
            quick(small, ["rw-eo", "rw-bd"], {"width": 13} | settings, seeds=3)
        return Counter(re.findall(r"Compiling jit\((\w+)\)", caplog.text))

    first = compiled({"lr": [1e-3, 1e-2], "epochs": 2})
    assert [first[name] for name in ("train_block", "tally_dev", "keep_best")] == [1, 1, 1]
    assert not compiled({"lr": [2e-3, 2e-2], "dropout": 0.1, "epochs": 5})


def test_methods_on_one_network_share_the_programs_that_initialise_and_score_it(small, caplog):
    with jax.log_compiles():
        quick(
            small,
            ["gap-penalty", "adv"],
            {"width": 14, "epochs": 1, "adv.strength": 1, "gap-penalty.strength": 1},
        )
    compiled = Counter(re.findall(r"Compiling jit\((\w+)\)", caplog.text))
    assert [compiled[name] for name in ("train_block", "initial_params", "tally_dev", "keep_best")] == [
        3,
        1,
        1,
        1,
    ]


class Lowered(BaseException):
    pass


def loops_for_cuda(data, method, monkeypatch):
    """In the program that trains the method: all loops, and those whose bound is a constant."""

    def lower(self, name, program, *arguments):
        raise Lowered(program.trace(*arguments).lower(lowering_platforms=("cuda",)).as_text())

    monkeypatch.setattr(devices.Slots, "_bound", lower)
    with pytest.raises(Lowered) as stopped:
        quick(data, {"standard": method})
    [text] = stopped.value.args
    assert "jit_train_block" in text
    return text.count("stablehlo.while"), len(CONSTANT_BOUND.findall(text))


# The others train as one of these does.
DISTINCT = set(OWN_AXIS) - {"jtt", "rw-skew", "ds-skew", "adv", "dmix-same", "dmix-cross"}


@pytest.mark.parametrize("method", ["standard", "gate", "cells", *sorted(DISTINCT)])
def test_no_loop_of_the_training_program_has_a_traced_bound(small, method, monkeypatch):
    loops, constant = loops_for_cuda(small, method, monkeypatch)
    assert loops == constant > 0


def test_that_check_notices_the_traced_bound_of_a_cpu(small, monkeypatch):
    monkeypatch.setattr(hardware, "is_accelerator", lambda: False)
    loops, constant = loops_for_cuda(small, "standard", monkeypatch)
    assert loops == constant + 1


@pytest.mark.parametrize(
    ("seeds", "settings", "devices", "most", "expected"),
    [(5, 16, 1, 128, (5, 16)), (5, 16, 1, 20, (1, 16)), (8, 1, 4, 128, (2, 1)), (5, 2, 1, 1, (1, 1))],
)
def test_a_layout_fills_its_seats_with_runs_of_one_seed(seeds, settings, devices, most, expected):
    assert lay_out([*range(seeds)] * settings, devices, most) == Layout(devices, *expected)


def run_out_of_memory(monkeypatch, above):
    train = loop.Fit._train

    def limited(self):
        if self.layout.per_device > above:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate")
        train(self)

    monkeypatch.setattr(loop.Fit, "_train", limited)


def test_running_out_of_memory_halves_the_slots_and_goes_on(as_on_a_cpu, tmp_path, monkeypatch, capsys):
    run_out_of_memory(monkeypatch, above=2)
    assert_same(job.run(tmp_path, progress=True), as_on_a_cpu)
    assert "Going on with --slots 2" in capsys.readouterr().err


TOO_MANY_SLOTS = """
import fairjax
data = fairjax.generate(train=600, dev=200, test=200, width=8)
settings = {"width": 2048, "epochs": 1, "lr": [1e-4 * n for n in range(1, 9)]}
print(len(fairjax.compare(data, [], settings=settings, seeds=5, slots=40).runs))
"""


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU's allocator")
def test_slots_whose_states_do_not_fit_leave_the_memory_free_for_fewer():
    """The states take 2.7 GB, and the process gets 2."""
    share = 2e9 / (jax.devices()[0].memory_stats()["bytes_limit"] / 0.75)
    assert run_python("-c", TOO_MANY_SLOTS, XLA_PYTHON_CLIENT_MEM_FRACTION=str(share)).split()[-1] == "40"


def test_the_slots_are_as_many_as_fit_by_the_compilers_analysis(small, monkeypatch):
    opened, settings = (
        count_calls(monkeypatch, devices.Slots, "open"),
        {"lr": [1e-3, 3e-3, 1e-2, 3e-2], "epochs": 1},
    )

    def slots(free, **options):
        monkeypatch.setattr(hardware, "free_device_bytes", lambda: free)
        quick(small, [], settings, seeds=1, **options)
        return opened[-1][0]

    roomy = slots(2**30)
    memory = next(iter(roomy._programs.values())).result().memory_analysis()
    free = int(0.9 * memory.temp_size_in_bytes / devices.USABLE_MEMORY)
    assert roomy.layout.per_device == 4
    assert slots(free).layout.per_device < 4 <= devices.most_slots(roomy._filler[0]), "states alone would fit"
    assert slots(free, slots=4).layout.per_device == 4


def test_a_run_that_does_not_fit_alone_is_an_error(small, monkeypatch):
    run_out_of_memory(monkeypatch, above=0)
    with pytest.raises(MemoryError, match="One run does not fit"):
        quick(small, [])


def test_inputs_without_room_on_the_device_are_streamed_and_read_ahead(as_on_a_cpu, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "has_room", lambda size: False)
    was_read, batch = [], placing.Streamed._batch

    def watched(self, index):
        was_read.append(index.tobytes() in self._read)
        return batch(self, index)

    monkeypatch.setattr(placing.Streamed, "_batch", watched)
    assert_same(job.run(tmp_path), as_on_a_cpu)
    assert np.mean(was_read) > 0.5, "all but the passes at an epoch's end"


def test_features_larger_than_the_memory_stay_in_their_file(small, tmp_path, monkeypatch):
    np.save(path := tmp_path / "x.npy", small.inputs.array)
    columns = {"label": small.y, "group": small.g}
    held = quick(fairjax.load(features=path, **columns), ["leace"])
    monkeypatch.setattr(hardware, "free_host_bytes", lambda: small.inputs.array.nbytes)
    data = fairjax.load(features=path, **columns)
    assert not data.inputs.array.flags.owndata and not data.inputs.array.flags.writeable
    mapped = fairjax.compare(data, ["leace"], settings=QUICK, seeds=2, progress=False)
    np.testing.assert_allclose(mapped.logits("leace"), held.logits("leace"), atol=1e-4)


def test_prediction_and_check_method_take_full_products_whatever_the_default(small, monkeypatch):
    model, asked, product = quick(small, []).model("standard"), set(), layers.product

    def watched(*arguments):
        asked.add(jax.config.jax_default_matmul_precision)
        return product(*arguments)

    monkeypatch.setattr(layers, "product", watched)
    with jax.default_matmul_precision("bfloat16"):
        fairjax.check_method("rw-eo", settings={"width": 11})
        predictor._predict_logits.clear_cache()
        model.predict(small.inputs.array)
    assert asked == {"highest"}
