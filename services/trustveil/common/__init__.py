"""Checks on users' settings and ids, and progress reports, which every layer uses."""
