"""One channel, from its start to its last answer. May use: _arrays, _memory, _transport, _values, _wire."""
