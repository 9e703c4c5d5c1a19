"""gRPC with raw bytes, which saves Protocol Buffers' copies. One open stream is quicker than a call for each."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import grpc
from work import HEADER_BYTES, Announce, Array, End, Exchange, describe, view

OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]


def serve(medium: str, end: End, announce: Announce) -> None:
    def answer(request: bytes) -> bytes:
        name, array = view(request, request, HEADER_BYTES)
        array = end.answer(name, array)
        return describe(name, array) + array.data

    def answer_all(requests: Iterator[bytes], context: Any) -> Iterator[bytes]:
        return map(answer, requests)

    methods = {"Stream": grpc.stream_stream_rpc_method_handler(answer_all)}
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("Echo", methods)], options=OPTIONS
    )
    port = server.add_insecure_port("127.0.0.1:0" if medium == "tcp" else "unix:socket")
    server.start()
    announce(f"127.0.0.1:{port}" if medium == "tcp" else "unix:socket")
    server.wait_for_termination()


def connect(medium: str, address: str, end: End) -> Exchange:
    channel = grpc.insecure_channel(address, OPTIONS)
    requests: SimpleQueue[bytes] = SimpleQueue()
    replies = channel.stream_stream("/Echo/Stream")(iter(requests.get, None))

    def exchange(name: str, array: Array, keep_open: Any = channel) -> tuple[str, Array]:
        requests.put(describe(name, array) + array.data)
        reply = next(replies)
        return view(reply, reply, HEADER_BYTES)

    return exchange
