"""Reading a program's source for the releases that it can run with."""
