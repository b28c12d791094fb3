"""The torch pins across a repository: `inventory` finds them, `check` judges, `bump` moves."""
