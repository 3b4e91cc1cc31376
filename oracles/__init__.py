"""The checks that judge what a target did. Private."""
