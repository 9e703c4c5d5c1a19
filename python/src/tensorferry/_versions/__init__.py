"""Publishers and subscribers of a model's versions. See docs/contributing/versions-protocol.md.

They are built on the public channels. May use: tensorferry, _arrays, _clients, _transport, _values, _wire.
"""
