"""The side of `tiletune run` that lies within the command's processes."""
