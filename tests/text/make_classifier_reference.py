"""Writes classifiers.npz, the probabilities that transformers computes. It needs torch; the tests do not.

python -m tests.text.make_classifier_reference
"""

import tempfile
from pathlib import Path

import numpy as np

from tests.text.checkpoints import HEADS, write_classifier
from tests.text.make_reference import TEXTS

REAL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
REAL_TEXTS = ["The film was fine, I suppose.", "It is what it is.", "Not bad, not good. " * 150, "A dress."]
PATH = Path(__file__).with_name("classifiers.npz")


def probabilities(source, texts):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    model, loaded = transformers.AutoModelForSequenceClassification.from_pretrained(
        source, output_loading_info=True
    )
    assert not loaded["missing_keys"]
    each = (tokenizer(text, truncation=True, return_tensors="pt")["input_ids"] for text in texts)
    return np.vstack([model.eval()(ids).logits.softmax(-1).detach().numpy() for ids in each])


if __name__ == "__main__":
    tiny = {name: probabilities(write_classifier(Path(tempfile.mkdtemp()), name), TEXTS) for name in HEADS}
    np.savez(PATH, **tiny, real=probabilities(REAL, REAL_TEXTS))
