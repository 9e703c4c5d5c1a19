"""A module for each library. `serve(medium, end, announce)` is the echo, and `connect` its client."""
