"""Python's half of each scenario in PythonServicesTest. It prints nothing but its address if all is well."""

import logging
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy
from jvm_peer import raised
from support import PATIENCE_S, PATIENT, await_true

import tensorferry
from tensorferry import Message, RequestError


def serves() -> None:
    def invert(batch: Message) -> dict[str, object]:
        if not batch["x"].all():
            raise ZeroDivisionError("Python says no")
        return {"x": 1 / batch["x"]}

    methods = {"invert": tensorferry.batched(invert, max_rows=3, max_delay=PATIENCE_S)}
    server = tensorferry.Server(":0", methods, PATIENT, drain_timeout=10 * PATIENCE_S)
    print(server.address)
    server.run()


def calls(address: str) -> None:
    with tensorferry.ServiceClient([address], PATIENT) as client, ThreadPoolExecutor() as pool:

        def call(method: str, value: float = 0) -> float:
            return float(client.call({"x": numpy.array([value], "f4")}, method=method, timeout=PATIENCE_S)["x"][0])

        assert list(pool.map(call, ["echo"] * 3, (1, 2, 3))) == [1, 2, 3]
        refused = raised(RequestError, lambda: call("refuse"))
        assert refused.code == "invalid" and "Java says no" in str(refused)
        print("ready for the drain")
        await_true(lambda: not client.available)
        sys.stdin.read()


if __name__ == "__main__":
    logging.disable()
    globals()[sys.argv[1]](*sys.argv[2:])
