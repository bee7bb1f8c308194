"""One module for each command: plain arguments in, a typed result out."""
