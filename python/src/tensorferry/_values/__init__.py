"""Plain public values: errors, settings and peers. May use: nothing else of this package."""
