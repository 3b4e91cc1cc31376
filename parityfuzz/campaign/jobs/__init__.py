"""The processes that draw, judge and reduce, on this machine or on a cluster."""
