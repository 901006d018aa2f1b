"""Renders reports from run directories. All verdicts come from `analysis`."""

from actionbench.report.report_writer import write_merged_report, write_report

__all__ = ["write_merged_report", "write_report"]
