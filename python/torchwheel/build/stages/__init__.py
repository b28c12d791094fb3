"""The stages of a build. None imports another; `pipeline` knows their order."""
