"""coremltools' converter and passes. Our MIL evaluator stands in for Apple's runtime."""
