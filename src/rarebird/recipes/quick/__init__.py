"""The quick recipe: a small head on frozen DINOv2 features. `learn.py` tells it in order."""
