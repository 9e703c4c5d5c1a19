"""Listens on HOST:PORT, and prints what one sender sends."""

import sys

import tensorferry

address = sys.argv[1]
with tensorferry.listen(address) as listener:
    print("listening on", listener.address, flush=True)
    with listener.accept() as channel:
        for message in channel:
            print("received", message["weights"].tolist())
