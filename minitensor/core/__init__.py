"""The engine, which knows no dialect. Read `run_op` in `dispatch.py` first: every op passes through it."""
