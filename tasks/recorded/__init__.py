"""Tasks that are known only by their recorded episodes."""
