"""The two ways to run a program: interpreted, or emitted as C++ and built."""
