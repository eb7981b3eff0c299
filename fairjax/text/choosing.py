"""The encoder for texts that come with no `--encoder`."""

from collections.abc import Sequence

import numpy as np

from fairjax.system import progress
from fairjax.text.finding import DEFAULT_ENCODER, find_encoder
from fairjax.text.languages import is_in_another_script
from fairjax.text.pretrained import Encoder
from fairjax.text.reading import MULTILINGUAL_ENCODER, NOTABLE_SHARE

# One stray row is no reason to change, even among few.
FEWEST_TEXTS = 2


def choose_encoder(texts: Sequence[str]) -> tuple[Encoder, tuple[str, ...]]:
    """The English encoder, unless a notable share of the training texts needs the multilingual one.

    The second result has a note for the report if the multilingual one was chosen.
    """
    foreign = np.array([is_in_another_script(text) for text in texts], bool)
    enough = max(NOTABLE_SHARE * len(texts), min(FEWEST_TEXTS, len(texts)), 1)
    if foreign.sum() < enough:  # otherwise the English encoder need not be fetched
        english = find_encoder(DEFAULT_ENCODER)
        foreign |= english.vocabulary.in_another_language(texts)
        if foreign.sum() < enough:
            if texts:
                progress.say(f"The texts are read by {DEFAULT_ENCODER}, which is for English.")
            return english, ()
    note = (
        f"The texts are read by {MULTILINGUAL_ENCODER}, because at least {foreign.sum():,} of the "
        f"{len(texts):,} training texts are not in English. --encoder names another."
    )
    progress.say(note)
    return find_encoder(MULTILINGUAL_ENCODER), (note,)
