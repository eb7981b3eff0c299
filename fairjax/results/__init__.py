"""From stored runs to a comparison: post-hoc tuning, selection and summaries."""
