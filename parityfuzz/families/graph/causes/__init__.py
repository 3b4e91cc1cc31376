"""What triage needs to know of a graph's failure: its trigger, its cures and its manners."""
