"""Computes verdicts and statistics from stored runs. It uses no device and renders no report.

Each layer imports only those below it:

    compare/  signoff/  history/    one per command
    verdict/                        evaluates a run against its policy
    gate/                           compares a candidate with the baseline
    scores                          aggregates evaluation records
    sample_set, statistics          merged samples with their definitions, and estimators
    results                         the result types that reports render
"""
