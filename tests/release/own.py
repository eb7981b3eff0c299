"""A user's objective, which the pickle `own.pickle` names."""

import fairjax


def doubled(batch, output, scale):
    return 2 * scale * batch.mean(fairjax.cross_entropy(batch, output))
