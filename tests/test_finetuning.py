import jax
import numpy as np
import pytest

import fairjax
from fairjax.data.dataset import Fold
from fairjax.model.finetune import padded_lengths
from fairjax.nn import transformer
from fairjax.system import hardware
from fairjax.train import sharding as devices
from fairjax.train import spec
from tests.helpers import QUICK, quick, reviews

TUNING = {"finetune.lr": 1e-2, "finetune.layers": 1}


def load(encoder, **options):
    return fairjax.load(reviews(), text="text", label="label", group="gender", encoder=encoder, **options)


@pytest.fixture(scope="module")
def tokens(tiny_encoder):
    return load(tiny_encoder, finetune=True)


@pytest.fixture(scope="module")
def tuned(tokens, tmp_path_factory):
    return quick(tokens, ["rw-eo"], TUNING | {"epochs": 12}, seeds=1, out=tmp_path_factory.mktemp("tuned"))


def test_a_frozen_transformer_gives_the_results_of_fixed_features(tokens, tiny_encoder):
    alike = {"finetune.lr": 0, "finetune.dropout": False, "finetune.batches": "shuffled"}
    frozen = quick(tokens, [], TUNING | alike, seeds=1)
    fixed = quick(load(tiny_encoder), [], {"patience": 2}, seeds=1, encoder_precision="float32")
    np.testing.assert_allclose(frozen.logits("standard"), fixed.logits("standard"), atol=1e-3)


def test_fine_tuning_learns_what_the_frozen_encoder_hides(tokens, tuned):
    frozen = quick(tokens, [], TUNING | {"finetune.lr": 0, "epochs": 12}, seeds=1)
    assert tuned.predictions("standard").loss.mean() < frozen.predictions("standard").loss.mean() / 2
    assert tuned.summary.test_accuracy.min() > 0.95


def test_a_fine_tuned_model_saves_loads_and_predicts(tuned):
    scored = tuned.predictions("rw-eo")
    model = fairjax.load_model(tuned.model_folder("rw-eo"))
    probabilities = model.predict_proba(reviews().iloc[scored.index])
    truth = [model.classes.index(label) for label in scored.label]
    np.testing.assert_allclose(-np.log(probabilities[np.arange(len(truth)), truth]), scored.loss, atol=1e-5)


@pytest.mark.parametrize(("layers", "blocks"), [(1, ["layer_1"]), (9, ["embeddings", "layer_0", "layer_1"])])
def test_only_the_chosen_blocks_belong_to_a_run(tokens, layers, blocks):
    state = fairjax.stepper(tokens, settings=QUICK | {"finetune.layers": layers}).init()
    assert sorted(state.params["transformer"]) == blocks


def test_the_first_step_is_adamw_at_the_start_of_the_warm_up(tokens):
    settings = QUICK | {"finetune.lr": 0.1, "finetune.warmup": 2, "finetune.weight_decay": 0.5}
    run = fairjax.stepper(tokens, settings=settings)
    batches, first = run.batches(0), run.init()
    before, after = (
        jax.device_get(state.params["transformer"]["layer_0"]["inner"])
        for state in (first, run.step(first, batches[0])[0])
    )
    rate = 0.1 / (2 * len(batches))
    # Adam's first direction is the gradient's sign. Matrices decay, and vectors do not.
    moves = (after["kernel"] - before["kernel"] * (1 - 0.5 * rate), after["bias"] - before["bias"])
    for move in moves:
        np.testing.assert_allclose(np.quantile(abs(move), [0.2, 1]), rate, rtol=0.01)


def test_a_layer_that_the_encoder_lacks_is_refused(tokens):
    with pytest.raises(fairjax.InputError, match="the encoder has 2 layers"):
        quick(tokens, [], {"finetune.mix_layer": 3})


@pytest.fixture(scope="module")
def mixed_lengths(tiny_encoder):
    """A quarter of the texts need 32 tokens, and the others 16."""
    table = reviews()
    table.loc[::4, "text"] += " the film" * 11
    return fairjax.load(
        table, text="text", label="label", group="gender", encoder=tiny_encoder, finetune=True
    )


def test_lengths_are_padded_to_few_sizes_and_by_less_than_half():
    lengths = np.arange(1, 301)
    padded = padded_lengths(np.where(np.arange(300) < lengths[:, None], 0, -1))
    assert sorted(set(padded)) == [16, 24, 32, 48, 64, 96, 128, 192, 256, 300]
    assert (padded >= lengths).all() and (padded < 1.5 * lengths)[15:].all()


def test_batches_by_length_hold_each_row_once_and_change_between_epochs(mixed_lengths):
    run, lengths = fairjax.stepper(mixed_lengths, settings={"batch_size": 16}), Fold(mixed_lengths, 0).x >= 0
    first, second = ([batch[batch >= 0] for batch in np.asarray(run.batches(epoch))] for epoch in (0, 1))
    assert sorted(np.concatenate(first)) == sorted(mixed_lengths.splits[0].train)
    long = [(lengths[batch].sum(axis=1) > 16).mean() for batch in first]
    assert sum(0 < share < 1 for share in long) <= 1 and long != sorted(long)
    assert not set(map(frozenset, first)) & set(map(frozenset, second))


def test_trimmed_batches_and_shared_frozen_layers_change_nothing(mixed_lengths, monkeypatch, capsys):
    def train():
        calls, original = [], devices.Slots.train
        with monkeypatch.context() as patch:
            patch.setattr(devices.Slots, "train", lambda *given: calls.append(given) or original(*given))
            results = quick(mixed_lengths, [], TUNING | {"epochs": 2}, progress=True)
        read = {(call.tokens, slots.data.begun and slots.data.begun.depth) for slots, call, _ in calls}
        return results.logits("standard"), read

    fast, read = train()
    assert read == {(16, 1), (Fold(mixed_lengths, 0).x.shape[1], 1)}
    monkeypatch.setattr(spec.RunSpec, "keeps_batches", False)
    monkeypatch.setattr(hardware, "free_host_bytes", lambda: 300_000)
    plain, read = train()
    assert read == {(None, None)} and "every epoch computes them again" in " ".join(
        capsys.readouterr().err.split()
    )
    np.testing.assert_allclose(fast, plain, atol=2e-3)


def test_the_encoders_dropout_acts_in_training_alone(tokens):
    def losses(dropout):
        run = fairjax.stepper(tokens, settings=QUICK | {"dropout": 0, "finetune.dropout": dropout})
        state, batch = run.init(), run.batches(0)[0]
        return float(run.step(state, batch)[1]), run.outputs(state, batch[batch >= 0]).logits

    (noisy, logits), (quiet, same_logits) = losses(True), losses(False)
    assert noisy != pytest.approx(quiet, abs=1e-5)
    np.testing.assert_allclose(logits, same_logits, atol=1e-6)


def test_dropout_keeps_the_mean_and_ignores_padding():
    short, long = (transformer.dropped(np.ones((64, n, 64)), 0.1, jax.random.key(0)) for n in (16, 24))
    np.testing.assert_array_equal(short, long[:, :16])
    assert (long == 0).mean() == pytest.approx(0.1, abs=0.005) and long.mean() == pytest.approx(1, abs=0.005)
    for axis in range(3):  # neighbours are dropped independently
        assert ((long == 0) & np.roll(long == 0, 1, axis)).mean() == pytest.approx(0.01, abs=0.002)


def test_an_adapter_adds_twice_its_product_to_the_matrix(tokens):
    encoder, rng = tokens.inputs.encoder, np.random.default_rng(0)
    weights, states = encoder.weights["layer_0"], rng.normal(size=(3, 5, 16)).astype(np.float32)
    down, up, inner = rng.normal(size=(2, 16)) / 4, rng.normal(size=(32, 2)) / 4, weights["inner"]
    adapted, merged = (
        transformer.layer(
            encoder.config,
            encoder.config.attention(0),
            weights | {"inner": inner | change},
            states,
            states[..., 0] > -9,
        )
        for change in ({"down": down, "up": up}, {"kernel": inner["kernel"] + 2 * up @ down})
    )
    np.testing.assert_allclose(adapted, merged, atol=1e-5)


def test_lora_starts_as_the_pretrained_model_and_holds_only_adapters(tokens):
    runs = [fairjax.stepper(tokens, settings=QUICK | {"finetune.lora": rank}) for rank in (0, 2)]
    full, adapted = (run.outputs(run.init(), np.arange(9)).logits for run in runs)
    np.testing.assert_allclose(adapted, full, atol=1e-6)
    own = runs[1].init().params["transformer"]
    assert sorted(own) == ["layer_0", "layer_1"]
    # Four square matrices of 16, and two of 16 by 32, in each layer.
    assert sum(leaf.size for leaf in jax.tree.leaves(own)) == 2 * 2 * (4 * 32 + 2 * 48)


def test_a_lora_model_learns_and_is_saved_whole(tokens, tmp_path):
    settings = {"finetune.lora": 4, "finetune.lr": 2e-2, "epochs": 12, "patience": 12}
    results = quick(tokens, [], settings, seeds=1, out=tmp_path)
    assert results.summary.test_accuracy.min() > 0.95
    rows = reviews().iloc[results.predictions("standard").index]
    found = fairjax.load_model(results.model_folder("standard")).predict_proba(rows)
    np.testing.assert_allclose(found, jax.nn.softmax(results.logits("standard", part="test")[0]), atol=1e-5)
