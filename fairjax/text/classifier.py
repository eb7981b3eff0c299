"""A published sequence classifier, run with our own transformer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

from fairjax.system.errors import InputError
from fairjax.system.files import optional_json
from fairjax.text.embedding import Embedder
from fairjax.text.families import read_tensors
from fairjax.text.finding import find_encoder
from fairjax.text.languages import Reading


@dataclass(frozen=True)
class Classifier:
    embedder: Embedder
    head: Callable[[np.ndarray], np.ndarray]
    outputs: tuple[str, ...]
    problem: str | None
    """The `problem_type` of its configuration."""

    @staticmethod
    def find(name: str | Path, max_length: int | None = None) -> "Classifier":
        """Return the classifier in a folder, or NAME[@REVISION] on the Hub. It reads all that it can."""
        encoder = find_encoder(name)
        given = encoder.family.given
        tensors = read_tensors(path for path in encoder.files if path.suffix == ".safetensors")
        refusal = InputError(
            f"{name} is not a sequence classifier: it has no head that gives one answer for a text. Name a "
            "model that was fine-tuned to classify texts."
        )
        if given.architectures and not any("ForSequenceClassification" in one for one in given.architectures):
            raise refusal
        try:
            pooling, head = encoder.family.classifier(tensors)
        except KeyError:
            raise refusal from None
        n_outputs = head(np.zeros((1, encoder.config.width), np.float32)).shape[1]
        outputs = tuple(str(given.id2label.get(n, f"LABEL_{n}")) for n in range(n_outputs))
        stated = optional_json(encoder.folder / "tokenizer_config.json").get("model_max_length")
        longest = encoder.limit(max_length or int(stated or encoder.config.positions))
        return Classifier(Embedder(encoder, pooling, longest), head, outputs, given.problem_type)

    @property
    def has_classes(self) -> bool:
        """Whether its outputs exclude each other. Otherwise each is a score of its own."""
        return len(self.outputs) > 1 and self.problem in (None, "single_label_classification")

    def scores(self, texts: Sequence[str], cached: bool = True) -> tuple[np.ndarray, Reading]:
        """Return [texts, outputs] as transformers' pipeline gives them, and how much of each was read."""
        vectors, reading = (self.embedder.cached if cached else self.embedder.fresh)(texts)
        logits = self.head(vectors).astype(float)
        if self.problem == "regression":
            return logits, reading
        return softmax(logits, axis=1) if self.has_classes else expit(logits), reading
