"""The FOMC paper's experiments. `reproduce.py` tells them in order."""
