"""Runs this folder's comparison again: python rerun.py [FOLDER]

Runs that the folder has are kept. A new FOLDER trains them all.
"""

import sys
from pathlib import Path

import fairjax

HERE = Path(__file__).parent


import fairjax.parts.recipe

import fairjax.parts

results = fairjax.compare(
    fairjax.load_data(HERE),
    methods={'standard': fairjax.parts.recipe.GivenModel(), 'thresholds': 'thresholds' + fairjax.parts.recipe.GivenModel() + fairjax.parts.Combination(grid={'thresholds.rows': ('all',)}), 'plug-in': 'strong+plug-in' + fairjax.parts.Combination(grid={'cells.refine': (False, True,)})},
    seeds=1,
    tolerance=0.01,
    performance='accuracy',
    blind=True,
    out=sys.argv[1] if sys.argv[1:] else HERE,
)
print(results)
