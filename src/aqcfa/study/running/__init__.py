"""Plan, run, resume and mend a study."""
