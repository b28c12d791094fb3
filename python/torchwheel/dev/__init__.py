"""A kept venv that follows the checkout, for the loop of editing and testing.

`update` does the least that the edits call for: nothing, the compile commands that the backend
was last seen to run (`replay`), or a run of the backend itself (`rebuild`). Only the last may
import the plan or the build, which would take longer than all the rest of an idle run.
"""
