"""The steps by which a file turns one series' rows into forecasts, for a host with no calendar.

They are the protocol of `export/FORMAT.md`. A step's parameters name what it reads from the job's
table. Python reads whole tables at once in `grid.py`, and tests hold the two to the same results.
"""
