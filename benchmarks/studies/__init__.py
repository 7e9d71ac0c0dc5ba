"""Measurements that are not one call against its peers. Each module's `run` gives a table."""
