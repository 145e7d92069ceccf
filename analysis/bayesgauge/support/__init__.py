"""What every layer may use, and that knows no statistics."""
