"""One package for each task. `kseq.registry` names them; `CONTRIBUTING.md` lists their files."""
