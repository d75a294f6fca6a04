"""APEX's extras."""
