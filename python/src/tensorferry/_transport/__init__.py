"""Threads, sockets, TLS and who a peer is. May use: _values, _wire."""
