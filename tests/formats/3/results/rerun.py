"""Runs this folder's comparison again: python rerun.py [FOLDER]

Runs that the folder has are kept. A new FOLDER trains them all.
"""

import sys
from pathlib import Path

import fairjax

HERE = Path(__file__).parent


import flax.linen as nn

class Normed(nn.Module):
    scale: float
    size: int

    @nn.compact
    def __call__(self, x, train):
        return self.scale * nn.Dense(self.size)(nn.BatchNorm(use_running_average=not train, momentum=0.5)(x))

class Cube(fairjax.PostHoc):

    def candidates(self, model, fitted, dev):
        return [fairjax.Adjustment(learnt={'lean': [0, lean]}) for lean in (-0.1, 0.0, 0.1)]

    def apply(self, learnt, output, group):
        return output.logits ** 3 + learnt['lean']

import numpy as np

def first_error(y, probabilities, group):
    return np.mean((probabilities.argmax(axis=1) != y)[group == 0])

results = fairjax.compare(
    fairjax.load_data(HERE),
    methods={'ds-eo': 'ds-eo', 'soft-gate': 'soft-gate', 'bayes-gate': 'bayes-gate', 'inlp': 'inlp', 'leace+thresholds': 'leace+thresholds', 'mimic': 'mimic', 'own': fairjax.module(Normed, name='normed', size=3, scale=0.5) + Cube()},
    settings={'lr': 0.03, 'width': 4, 'epochs': 6, 'batch_size': 16},
    seeds=[7],
    metrics={'first_error': first_error},
    out=sys.argv[1] if sys.argv[1:] else HERE,
)
print(results)
