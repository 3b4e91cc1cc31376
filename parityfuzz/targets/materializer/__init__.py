"""coremltools' materializer and ours, observed in memory and after saving and reloading."""
