"""What a model takes and gives, and how that is stored."""
