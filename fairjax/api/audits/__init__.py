"""The steps of `fairjax.audit`: reading rows and models, measuring them, and checking limits."""
