"""Who is in the study: manifests, labels and patient-level folds."""
