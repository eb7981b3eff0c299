"""Keeping JAX from running code as it was before an edit.

JAX finds a compiled function by the function's identity, and does not see that a global which it reads
has changed. That goes for every jitted helper inside a user's code too. Under another revision, all of
them are traced again.
"""

import uuid

import jax

under_revision = jax.make_user_context(None)


def new_revision() -> str:
    return uuid.uuid4().hex
