"""--baseline: only what another version, or another target, gets right can be a finding."""
