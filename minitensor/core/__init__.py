"""The engine, which knows no dialect. Read `dispatch.py` first: every op passes through it."""
