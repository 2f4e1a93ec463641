"""The benchmark: `python -m tests.bench`. A new row goes in `rows.py`."""
