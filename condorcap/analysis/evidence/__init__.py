"""Measurements that the findings are judged on. No opinions here."""
