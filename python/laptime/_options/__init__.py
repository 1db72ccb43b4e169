"""The flags that the command line and the magics share."""
