"""From `dist/` to users. An index takes files one at a time, so the set is judged beforehand."""
