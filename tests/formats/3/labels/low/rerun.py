"""Runs this folder's comparison again: python rerun.py [FOLDER]

Runs that the folder has are kept. A new FOLDER trains them all.
"""

import sys
from pathlib import Path

import fairjax

HERE = Path(__file__).parent


results = fairjax.compare(
    fairjax.load_data(HERE),
    methods=['rw-eo'],
    settings={'lr': 0.03, 'width': 4, 'epochs': 6, 'batch_size': 16},
    seeds=1,
    encoder_precision='float32',
    out=sys.argv[1] if sys.argv[1:] else HERE,
)
print(results)
