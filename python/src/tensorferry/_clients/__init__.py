"""Diallers that outlast a connection: a channel that reconnects, and a client of a service's replicas.

They are built on the public channels. May use: tensorferry, _arrays, _transport, _values.
"""
