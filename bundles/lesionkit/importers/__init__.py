"""`lesionkit manifest`: from a cohort as it is distributed to its manifest."""
