"""Boxes, results and contracts. Nothing here reads a file or imports torch."""
