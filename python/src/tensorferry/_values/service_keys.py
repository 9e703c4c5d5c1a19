"""The metadata keys of services."""

METHOD = "tensorferry.method"
"""In a request: the method's name. Without it, the default method runs."""
SERVICE = "tensorferry.service"
"""In a client's hello: it understands `DRAINING`."""
DRAINING = "tensorferry.draining"
"""In a message with no tensors: the server wants no more requests."""
