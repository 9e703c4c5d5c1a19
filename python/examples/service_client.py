"""Calls the replicas of service_server.py: service_client.py HOST:PORT..."""

import sys

import numpy

import tensorferry

addresses = sys.argv[1:]
features = numpy.array([[1, 2, 3]], numpy.float32)

with tensorferry.ServiceClient(addresses) as client:
    reply = client.call({"features": features}, method="score", timeout=30, idempotent=True)
    print("scores", reply["scores"].tolist())
