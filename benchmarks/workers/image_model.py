"""The Python worker of ../services. `predict` is ours, and `python -m image_model PORT` is gRPC's."""

import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy
from numpy.typing import NDArray

Array = NDArray[Any]
SHAPE, PAGE_FLOATS = (32, 3, 224, 224), 1024


def model(images: Array) -> Array:
    """One value from each page, so that it costs next to nothing, and yet no page can stay unmapped."""
    return images.reshape(len(images), -1)[:, ::PAGE_FLOATS].copy()


def predict(request: Mapping[str, Array]) -> dict[str, Array]:
    return {"y": model(request["x"])}


def serve_grpc(port: str) -> None:
    import grpc  # Our worker has no use for it.

    def answer(request: bytes, context: object) -> bytes:
        return model(numpy.ndarray(SHAPE, numpy.float32, request)).tobytes()

    handler = grpc.method_handlers_generic_handler("Model", {"Predict": grpc.unary_unary_rpc_method_handler(answer)})
    server = grpc.server(ThreadPoolExecutor(1), [handler], options=[("grpc.max_receive_message_length", -1)])
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    serve_grpc(sys.argv[1])
