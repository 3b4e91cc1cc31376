"""`parityfuzz check` of a whole model: from the user's file to a verdict."""
