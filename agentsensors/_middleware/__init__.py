"""Policy: the four middleware, and what they share."""
