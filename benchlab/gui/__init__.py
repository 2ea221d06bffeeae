"""The operator's desktop app: a thin view over the study, the runner and the report."""
