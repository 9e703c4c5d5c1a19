"""Memory that processes share: files, the blocks in them, and their reuse. May use: _transport."""
