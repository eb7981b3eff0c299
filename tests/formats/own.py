"""The user's code that the samples of format 2 were made with. They refuse it if it is edited."""

import flax.linen as nn
import numpy as np

import fairjax


class Normed(nn.Module):
    scale: float
    size: int

    @nn.compact
    def __call__(self, x, train):
        return self.scale * nn.Dense(self.size)(nn.BatchNorm(use_running_average=not train, momentum=0.5)(x))


class Cube(fairjax.PostHoc):
    def candidates(self, model, fitted, dev):
        return [fairjax.Adjustment(learnt={"lean": [0, lean]}) for lean in (-0.1, 0.0, 0.1)]

    def apply(self, learnt, output, group):
        return output.logits**3 + learnt["lean"]


def first_error(y, probabilities, group):
    return np.mean((probabilities.argmax(axis=1) != y)[group == 0])


METHOD = fairjax.module(Normed, scale=0.5, size=3) + Cube()
CODE = [Normed, Cube, first_error]
