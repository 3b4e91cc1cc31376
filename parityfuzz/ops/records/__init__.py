"""One record for each computation. `parityfuzz.ops.table` gathers them."""
