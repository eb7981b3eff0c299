"""From predictions to evidence: post-hoc search, selection, the recommendation, audits and tables."""
