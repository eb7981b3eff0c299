"""How a model's answers move when the identity terms in a text are swapped."""

from collections import defaultdict
from typing import Any

import numpy as np

from fairjax.data.pairs import changed_texts
from fairjax.evaluation.audited import Audited, AuditedModel
from fairjax.metrics.evaluation import FLIP_RATE
from fairjax.metrics.resampling import Sample
from fairjax.metrics.uncertainty import ALPHA
from fairjax.text.terms import Pairs, swap

Row = dict[str, Any]


def swap_findings(audited: Audited, pairs: Pairs, n_examples: int) -> Row:
    """Return the flip rate with all terms swapped at once, and the effect of each pair alone."""
    assert audited.texts is not None and audited.ask
    texts, weight = audited.texts, audited.sample.weight
    counted = [text if weight is None or weight[n] else "" for n, text in enumerate(texts)]
    changed = changed_texts(counted, pairs)
    # For each pair, the rows that hold it, with how many more of its first terms than of its second.
    leanings: dict[frozenset[str], dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for row in changed:
        for term in pairs.found_in(texts[row]):
            leanings[pairs.connected[term]][row] += 1 if term in pairs.firsts else -1
    alone = [(row, swap(texts[row], pairs, terms)) for terms, rows in leanings.items() for row in rows]
    asked = [*changed.items(), *alone]
    rows = np.array([row for row, _ in asked])
    before, after = audited.model.in_order(rows), audited.ask([text for _, text in asked], rows)
    flips = before.prediction != after.prediction

    ends = np.cumsum([len(changed), *map(len, leanings.values())])
    every, *each = np.split(np.arange(len(rows)), ends[:-1])
    found: Row = {"swapped_rows": len(changed)} | _flip_rate(audited.sample, rows[every], flips[:, every])
    found["swaps"] = [
        {"terms": sorted(terms & pairs.firsts), "partners": sorted(terms - pairs.firsts), "rows": len(at)}
        | _flip_rate(audited.sample, rows[at], flips[:, at])
        | _shift(audited, rows[at], np.sign(list(leaning.values())), before.in_order(at), after.in_order(at))
        for (terms, leaning), at in zip(leanings.items(), each, strict=True)
    ]
    found["swaps"].sort(key=lambda pair: (-pair["rows"], pair["terms"]))
    if n_examples:
        names, old, new = [*audited.classes, None], before.prediction[0], after.prediction[0]
        flipped = np.random.default_rng(0).permutation(np.flatnonzero(flips[0, every]))[:n_examples]
        found["flip_examples"] = [
            {"row": audited.source_rows[rows[n]] + 1, "text": texts[rows[n]], "swapped_text": asked[n][1]}
            | {"prediction": names[old[n]], "swapped_prediction": names[new[n]]}
            for n in flipped
        ]
    return found


def _flip_rate(sample: Sample, rows: np.ndarray, flips: np.ndarray) -> Row:
    return sample.among(rows).rare_share(flips).interval().columns(FLIP_RATE)


def _shift(
    audited: Audited, rows: np.ndarray, signs: np.ndarray, before: AuditedModel, after: AuditedModel
) -> Row:
    """Return the mean score with the partners less that with the terms.

    A text with as many of each has no direction. Of more than two classes, the one that moves most is given.
    """
    if before.scores is None or after.scores is None or not signs.any():
        return dict.fromkeys(("class", "shift", "shift_low", "shift_high"))
    sample = audited.sample.among(rows[signs != 0])
    moves = ((after.scores - before.scores) * signs[:, None])[:, signs != 0]
    n_classes, flagged = moves.shape[-1], audited.sample.score_of
    codes = range(n_classes) if n_classes > 2 else [1 if flagged is None else flagged]
    shifts = {code: sample.mean(moves[..., code]).interval(ALPHA / len(codes)) for code in codes}
    code = max(shifts, key=lambda code: abs(shifts[code].value))
    return {"class": audited.classes[code]} | shifts[code].columns("shift")
