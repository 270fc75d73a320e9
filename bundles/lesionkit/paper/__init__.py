"""The folder `paper/`: the figures, tables and text of a study, with nothing in them that names a patient."""

FOLDER, COHORT_TABLE, SCORE_TABLE = "paper", "table_cohort.csv", "table_scores.csv"
