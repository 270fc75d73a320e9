"""methods.md, section by section. Each sentence rests on the record, the settings or the cases of the run."""
