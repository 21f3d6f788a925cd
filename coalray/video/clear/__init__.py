"""Film that a user declares clear: frames of it to train on, and the false alarms that it raises.

`film.py` opens it. `sampling.py` chooses frames, which `keeping.py` stores in a run. `replay.py`
counts false alarms with the tracker, and `budget.py` chooses thresholds by them.
"""
