- id: torchwheel-check
  name: torchwheel check
  description: Find torch pins that disagree with the build matrix.
  entry: torchwheel check
  language: python
  # A pin goes stale when another file changes, or is deleted.
  pass_filenames: false
  always_run: true
