"""CUDA tensors go through host memory. Each test runs on a stand-in, and on a GPU if there is one."""

import weakref
from collections import UserDict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest
from support import Open, Pair

torch = pytest.importorskip("torch")


class StandIn(torch.Tensor):  # type: ignore[name-defined, misc]
    """Like a CUDA tensor, it gives the host its values only as a copy."""

    is_cuda, is_cpu, device = True, False, torch.device("cuda:0")

    def cpu(self) -> Any:
        return self.as_subclass(torch.Tensor).clone()

    def numpy(self) -> None:
        raise AssertionError("the host cannot read it")


@pytest.fixture(params=["stand-in", "gpu"])
def to_device(request: pytest.FixtureRequest) -> Any:
    if request.param == "stand-in":
        return lambda tensor: tensor.clone().as_subclass(StandIn)
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return lambda tensor: tensor.cuda()


def grid(dtype: Any = torch.float32) -> Any:
    return torch.arange(200 * 200).reshape(200, 200).to(dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.bool])
def test_it_is_sent_with_its_ties(pair: Pair, to_device: Any, dtype: Any) -> None:
    weight = to_device(grid(dtype))
    tensors = {"a": weight, "b": weight.detach(), "transposed": weight.T, "one": weight[1, 2], "none": weight[:0]}

    pair[0].send(tensors)
    arrived = pair[1].receive().to_torch()

    assert all(torch.equal(arrived[name], each.cpu()) for name, each in tensors.items())
    assert arrived["a"] is arrived["b"]


@pytest.mark.parametrize("budget", [0, 1 << 30])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_it_is_filled_and_its_neighbours_are_not(open_pair: Open, to_device: Any, budget: int, dtype: Any) -> None:
    sender, receiver = open_pair(budget=budget)
    values = grid(dtype)
    weight, other = to_device(torch.ones_like(values)).requires_grad_(), to_device(torch.ones_like(values))
    expected = torch.ones_like(values)
    expected[:, 3], expected[7, 7] = values[0], 5

    with ThreadPoolExecutor() as pool, receiver:
        pool.submit(sender.send, {"a": values, "b": values, "column": values[0], "one": values[0, 5], "no": values[:0]})
        receiver.receive(into={"a": weight, "b": weight, "column": other[:, 3], "one": other[7, 7], "no": other[:0]})

    assert torch.equal(weight.detach().cpu(), values) and torch.equal(other.cpu(), expected)


def test_what_cannot_hold_the_message_is_left_alone(pair: Pair, to_device: Any) -> None:
    target = to_device(torch.zeros(3))
    pair[0].send({"a": torch.ones(2), "b": torch.zeros(2)})

    with pytest.raises(ValueError, match="shares memory"):
        pair[1].receive(into={"a": target[:2], "b": target[1:]})
    with pytest.raises(ValueError, match="elements share memory"):
        pair[1].receive(into={"a": target[:1].expand(2)})

    assert target.cpu().tolist() == [0, 0, 0]


def test_an_inference_tensor_is_filled(pair: Pair, to_device: Any) -> None:
    with torch.inference_mode():
        target = to_device(torch.zeros(1))

    pair[0].send({"x": torch.ones(1)})
    pair[1].receive(into={"x": target})

    assert target.cpu().tolist() == [1]


def test_tensors_that_a_mapping_makes_on_demand_are_not_taken_for_tied(pair: Pair) -> None:
    free: list[Any] = []

    class OnDemand(UserDict[str, Any]):
        def __getitem__(self, name: str) -> Any:
            """Like CUDA's allocator, it reuses the memory of the tensor that was dropped last."""
            block = free.pop() if free else torch.empty(4)
            tensor = block.fill_(self.data[name]).as_subclass(StandIn)
            weakref.finalize(tensor, free.append, block)
            return tensor

    pair[0].send(OnDemand(a=1, b=2, c=3))

    assert [array[0] for array in pair[1].receive().values()] == [1, 2, 3]
