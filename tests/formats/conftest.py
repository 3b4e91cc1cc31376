collect_ignore_glob = ["[0-9]*"]  # stored data to open, not bugs to replay
