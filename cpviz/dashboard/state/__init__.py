"""What a visitor chose, and the work that follows from it."""
