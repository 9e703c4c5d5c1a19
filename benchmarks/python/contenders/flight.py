"""Arrow Flight, on one DoExchange stream that stays open. A batch is a view of the array, and so is what arrives."""

import os
import pickle
from typing import Any

import pyarrow
import pyarrow.flight
from work import DTYPE, PLAIN, Announce, Array, End, Exchange

# A stream's schema has the name and dtype, and each batch's metadata the shape.
TYPE = pyarrow.from_numpy_dtype(DTYPE)
SCHEMA = pyarrow.schema([(PLAIN, TYPE)])


def send(writer: Any, array: Array) -> None:
    column = pyarrow.Array.from_buffers(TYPE, array.size, [None, pyarrow.py_buffer(array)])
    writer.write_with_metadata(pyarrow.RecordBatch.from_arrays([column], schema=SCHEMA), pickle.dumps(array.shape))


def receive(reader: Any) -> Array:
    chunk = reader.read_chunk()
    array: Array = chunk.data.column(0).to_numpy()
    return array.reshape(pickle.loads(chunk.app_metadata))


def serve(medium: str, end: End, announce: Announce) -> None:
    class Echo(pyarrow.flight.FlightServerBase):  # type: ignore[misc]
        def do_exchange(self, context: Any, descriptor: Any, reader: Any, writer: Any) -> None:
            (name,) = reader.schema.names
            writer.begin(SCHEMA)
            while True:
                send(writer, end.answer(name, receive(reader)))

    unix = f"grpc+unix://{os.getcwd()}/socket"
    server = Echo("grpc://127.0.0.1:0" if medium == "tcp" else unix)
    announce(f"grpc://127.0.0.1:{server.port}" if medium == "tcp" else unix)
    server.wait()


def connect(medium: str, address: str, end: End) -> Exchange:
    client = pyarrow.flight.connect(address)
    writer, reader = client.do_exchange(pyarrow.flight.FlightDescriptor.for_command(b"echo"))
    writer.begin(SCHEMA)

    def exchange(name: str, array: Array, keep_open: Any = client) -> tuple[str, Array]:
        send(writer, array)
        return name, receive(reader)

    return exchange
