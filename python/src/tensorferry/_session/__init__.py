"""One channel, from dialling or accepting it to its last answer. May use: _arrays, _transport, _values, _wire."""
