"""FOMC (Zhou, Li, Cao, Cai and Li): S2A-Net with a contrastive memory. Start at `learn.py`."""
