"""Finding the lungs."""
