"""Serves a small model in batches, until SIGTERM: service_server.py HOST:PORT"""

import sys

import numpy

import tensorferry

address = sys.argv[1]
weights = numpy.array([1, 10, 100], numpy.float32)


def score(request: tensorferry.Message) -> dict[str, object]:
    return {"scores": request["features"] @ weights}


tensorferry.serve(address, {"score": tensorferry.batched(score, max_rows=64, max_delay=0.002)})
