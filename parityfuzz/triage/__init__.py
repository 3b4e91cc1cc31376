"""From a failure to its cause: confirm it, reduce it, and tell it from known ones. Private."""
