"""Runs cases of any family on any target, and keeps what fails. Private."""
