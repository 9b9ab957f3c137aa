"""From runs and tables of episodes to a terminal summary, JSON, a page, tables and figures."""

from libero_rig.report.document import Report

__all__ = ["Report"]
