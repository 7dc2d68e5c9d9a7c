"""What a recipe trains on: shots, augmented views and the generated demo scene."""
