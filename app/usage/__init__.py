"""Metering, reports and quotas."""
