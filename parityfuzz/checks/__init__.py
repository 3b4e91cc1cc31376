"""`parityfuzz check`: examine one model or weights file of the user's. Private."""
