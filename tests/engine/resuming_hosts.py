"""Each host saves a checkpoint of its own, and reads it back.

python -m tests.engine.resuming_hosts OUT
"""

import sys
from pathlib import Path

import jax

from fairjax.train import hosts
from tests.engine.test_checkpoints import assert_resumes, opened, save

if __name__ == "__main__":
    hosts.connect()
    host = jax.process_index()
    folder = Path(sys.argv[1]) / str(host)
    for step in range(1, host + 2):  # unequal numbers of saves, since no host may wait for another
        save(opened(folder), step)
    assert_resumes(folder, host + 1)
