"""Running what a user ships on any graph target: their own module, or their exported file."""
