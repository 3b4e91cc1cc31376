"""Our lowering, emitted as C++ and built with the system's compiler."""
