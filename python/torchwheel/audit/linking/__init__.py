"""The link check: what the dynamic loader would find for each library, on each torch."""
