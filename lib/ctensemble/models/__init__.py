"""Networks, described as plain graphs and built into Keras models a part at a time."""
