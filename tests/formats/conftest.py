collect_ignore = ["1"]  # stored data to open, not bugs to replay
