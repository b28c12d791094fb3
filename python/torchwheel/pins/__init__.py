"""The torch pins across a repository: `reading` finds them, `check` judges, `bump` moves."""
