"""The fuzzer's side of a target's process: start it, run cases in it, outlive it. Private."""
