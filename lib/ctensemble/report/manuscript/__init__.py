"""What a journal asks for, written from what a run really did."""
