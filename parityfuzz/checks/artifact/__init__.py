"""What is wrong with a file that the user has exported."""
