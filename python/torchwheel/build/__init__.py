"""From cells to checked wheels in `dist/`. `matrix` runs many, and `pipeline` orders the stages."""
