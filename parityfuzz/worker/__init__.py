"""All that runs in a target's process. Private."""
