"""Our aligner and a user's, watched before, after and once the module is gone."""
