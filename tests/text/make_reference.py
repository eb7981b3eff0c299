"""Writes reference.npz, the hidden states that PyTorch computes.

It needs torch and sentence-transformers; the tests do not.

python -m tests.text.make_reference
"""

import tempfile
from pathlib import Path

import numpy as np

from tests.helpers import WORDS, write_encoder
from tests.text import checkpoints

FAMILIES = ("bert", "distilbert", "roberta")
TEXTS = ["she said the film was good", "awful", "he said the book was fine the film was bad"]
# Longer than any window, and than the furthest distance that MPNet tells apart.
WITH_A_LONG_ONE = [*TEXTS, " ".join(WORDS * 10)]
SENTENCES = [*WITH_A_LONG_ONE, "The FILM was Awful"]
REAL_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
PATH = Path(__file__).with_name("reference.npz")


def hidden_states(source, texts=TEXTS):
    import transformers

    batch = transformers.AutoTokenizer.from_pretrained(source)(texts, padding=True, return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(source).eval()
    states = model(batch["input_ids"], attention_mask=batch["attention_mask"]).last_hidden_state
    return states[batch["attention_mask"].bool()].detach().numpy()


def sentence_vectors(folder):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(folder), device="cpu").encode(SENTENCES)


if __name__ == "__main__":
    tiny = {family: hidden_states(write_encoder(Path(tempfile.mkdtemp()), family)) for family in FAMILIES}
    for family in checkpoints.FAMILIES:
        tiny[family] = hidden_states(
            checkpoints.write_checkpoint(Path(tempfile.mkdtemp()), family), WITH_A_LONG_ONE
        )
    for name, write in checkpoints.SENTENCE_MODELS.items():
        tiny[f"sentences-{name}"] = sentence_vectors(write(Path(tempfile.mkdtemp())))
    np.savez(PATH, **tiny, real=hidden_states(REAL_ENCODER))
