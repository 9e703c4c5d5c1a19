from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy
import pytest
from support import Open, Pair, held_as, through
from test_arrays import OnlyDLPack

import tensorferry

torch = pytest.importorskip("torch")


def tied_model(seed: int) -> Any:
    torch.manual_seed(seed)
    model = torch.nn.Sequential(torch.nn.Embedding(500, 80), torch.nn.BatchNorm1d(80), torch.nn.Linear(80, 500))
    model[2].weight = model[0].weight
    return model.to(torch.bfloat16)


def assert_same(left: Any, right: Any) -> None:
    assert list(left) == list(right)
    for name in left:
        assert left[name].dtype == right[name].dtype
        assert torch.equal(left[name], right[name])


def test_a_state_dict_with_bf16_tied_and_requires_grad_tensors(pair: Pair) -> None:
    model, replica = tied_model(1), tied_model(2)
    state = model.state_dict(keep_vars=True)
    assert state["0.weight"].requires_grad

    pair[0].send(state)
    message = pair[1].receive()
    replica.load_state_dict(message.to_torch())

    assert message["0.weight"].dtype == held_as("BF16")
    assert_same(message.to_torch(), state)
    assert_same(replica.state_dict(), state)


def test_a_model_receives_in_place(pair: Pair) -> None:
    model, replica = tied_model(1), tied_model(2)

    pair[0].send(model.state_dict())
    pair[1].receive(into=replica.state_dict())

    assert_same(replica.state_dict(), model.state_dict())


def test_views_and_odd_shapes(pair: Pair) -> None:
    tensors = {
        "transposed": torch.arange(6).reshape(2, 3).bfloat16().T,
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "negative": torch.tensor([1 + 2j]).conj().imag,
        "scalar": torch.tensor(1.5, dtype=torch.bfloat16),
        "empty": torch.empty(0, 2, dtype=torch.bfloat16),
        "mask": torch.tensor([True, False]),
        "expanded": torch.ones(1).half().expand(3),
    }

    pair[0].send(tensors)

    assert_same(
        pair[1].receive().to_torch(), {name: each.resolve_conj().resolve_neg() for name, each in tensors.items()}
    )


def test_bf16_through_dlpack(pair: Pair) -> None:
    assert through(pair, OnlyDLPack(torch.tensor([1, -2]).bfloat16())).view("<u2").tolist() == [0x3F80, 0xC000]


@pytest.mark.filterwarnings("ignore:.*quantized tensor creation")
def test_what_cannot_travel_is_refused(pair: Pair) -> None:
    with pytest.raises(TypeError, match=r"on meta.*\.cpu\(\)"):
        through(pair, torch.empty(1, device="meta"))
    with pytest.raises(TypeError, match="to_dense"):
        through(pair, torch.eye(2).to_sparse())
    with pytest.raises(TypeError, match="dequantize"):
        through(pair, torch.quantize_per_tensor(torch.ones(1), 1.0, 0, torch.qint8))


def test_fp8_converts_or_says_why_not(pair: Pair) -> None:
    pair[0].send({"x": torch.tensor([0x38], dtype=torch.uint8).numpy().view(held_as("F8_E4M3"))})
    message = pair[1].receive()

    if hasattr(torch, "float8_e4m3fn"):
        assert message.to_torch()["x"].float().tolist() == [1]
        assert through(pair, message.to_torch()["x"]).dtype == held_as("F8_E4M3")
    else:
        with pytest.raises(TypeError, match="F8_E4M3, which PyTorch .* lacks"):
            message.to_torch()


def test_a_tied_model_refuses_an_untied_ones_weights(pair: Pair) -> None:
    model, replica = tied_model(1), tied_model(2)
    model[2].weight = torch.nn.Parameter(model[0].weight + 1)
    pair[0].send(model.state_dict())

    with pytest.raises(ValueError, match="'0.weight' shares memory"):
        pair[1].receive(into=replica.state_dict())

    assert_same(replica.state_dict(), tied_model(2).state_dict())
    assert_same(pair[1].receive().to_torch(), model.state_dict())


def test_views_that_cannot_hold_their_values_are_refused(pair: Pair) -> None:
    number = torch.zeros(4, dtype=torch.complex64)
    for target, complaint in [
        (torch.zeros(1).expand(4), "elements share memory"),
        (torch.zeros(1).bfloat16().expand(4), "elements share memory"),
        (torch.zeros(4).unfold(0, 2, 1), "elements share memory"),
        (number.conj(), "conjugate"),
        (number.conj().imag, "negative"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            pair[1].receive(into={"x": target})


@pytest.mark.parametrize("budget", [0, 1 << 20])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("view", [lambda w: w, lambda w: w.detach(), lambda w: w.T, lambda w: w[0, 0]])
def test_a_backward_pass_notices_a_weight_that_was_received(open_pair: Open, budget: int, mode: Any, view: Any) -> None:
    sender, receiver = open_pair(budget=budget)
    weight, x = torch.ones(2, 2, requires_grad=True), torch.ones(2, requires_grad=True)
    loss, target = (weight @ x).sum(), view(weight)

    with ThreadPoolExecutor() as pool, mode():
        pool.submit(sender.send, {"w": torch.full(target.shape, 5.0)})
        receiver.receive(into={"w": target})

    assert weight[0, 0] == 5
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_receive_that_wrote_nothing_leaves_autograd_alone(pair: Pair) -> None:
    weight, x = torch.ones(1, requires_grad=True), torch.ones(1, requires_grad=True)
    loss = (weight * x).sum()

    with pytest.raises(TimeoutError):
        pair[1].receive(into={"w": weight}, timeout=0)
    pair[0].send({"w": torch.ones(2)})
    with pytest.raises(ValueError):
        pair[1].receive(into={"w": weight})
    loss.backward()

    assert x.grad.tolist() == [1]


def test_no_gradient_flows_through_received_values(pair: Pair) -> None:
    weight = torch.ones(3, requires_grad=True)
    activation = weight * 2

    pair[0].send({"x": torch.tensor([7.0, 8.0])})
    pair[1].receive(into={"x": activation[:2]})
    activation.sum().backward()

    assert (activation.tolist(), weight.grad.tolist()) == ([7, 8, 2], [0, 0, 2])


def test_an_inference_tensor_is_filled(pair: Pair) -> None:
    with torch.inference_mode():
        target = torch.zeros(1)

    pair[0].send({"x": torch.ones(1)})
    pair[1].receive(into={"x": target})

    assert target.tolist() == [1]


def test_tied_weights_arrive_as_one_tensor(pair: Pair) -> None:
    pair[0].send({"model": tied_model(1).state_dict()})
    state = pair[1].receive().to_torch()["model"]

    assert state["0.weight"] is state["2.weight"]


def test_a_read_only_array_gives_one_writable_tensor_for_all_its_names() -> None:
    array = numpy.frombuffer(bytes(2), "u1")
    tensors = tensorferry.Message({"a": array, "b": array}, {}).to_torch()

    tensors["a"] += 1

    assert (tensors["b"].tolist(), array.tolist()) == ([1, 1], [0, 0])


@pytest.mark.skipif(not hasattr(torch, "float4_e2m1fn_x2"), reason="needs PyTorch 2.8")
def test_pairs_of_f4_travel_as_f4(pair: Pair) -> None:
    bits = torch.arange(6, dtype=torch.uint8).reshape(2, 3)
    for sent in bits, bits.T, bits[:0]:
        target = torch.zeros(sent.shape[::-1], dtype=torch.uint8).T
        pair[0].send({"x": sent.view(torch.float4_e2m1fn_x2)})
        pair[1].send(pair[1].receive(into={"x": target.view(torch.float4_e2m1fn_x2)}))
        message = pair[0].receive()

        assert f"F4[{sent.shape[0]}, {2 * sent.shape[1]}]" in repr(message)
        assert message.to_torch()["x"].dtype == torch.float4_e2m1fn_x2
        assert torch.equal(message.to_torch()["x"].view(torch.uint8), sent) and torch.equal(target, sent)

    with pytest.raises(TypeError, match=r"reshape\(1\)"):
        through(pair, bits[0, 0].view(torch.float4_e2m1fn_x2))
    with pytest.raises(TypeError, match="even last dimension"):
        tensorferry.Message({"x": bits[0].numpy().view(tensorferry.dtype("F4[2, 3]"))}, {}).to_torch()


def test_a_dtensor_is_refused_with_remedies_that_work(pair: Pair, monkeypatch: pytest.MonkeyPatch) -> None:
    sharding = pytest.importorskip("torch.distributed.tensor")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        mesh = sharding.init_device_mesh("cpu", (1,))
        ones, zeros = (
            make(4, device_mesh=mesh, placements=[sharding.Shard(0)]) for make in (sharding.ones, sharding.zeros)
        )
        with pytest.raises(TypeError, match="'x': it is a DTensor.*to_local.*full_tensor"):
            through(pair, ones)
        with pytest.raises(TypeError, match="DTensor"):
            pair[1].receive(into={"x": zeros})

        pair[0].send({"x": ones.full_tensor()})
        pair[1].receive(into={"x": zeros.to_local()})

        assert zeros.full_tensor().tolist() == [1] * 4
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.filterwarnings("ignore:.*prototype")
def test_tensors_that_hide_their_memory_are_refused(pair: Pair) -> None:
    with pytest.raises(TypeError, match="unbind"):
        through(pair, torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]))
    with pytest.raises(TypeError, match="MaskedTensor, which hides"):
        through(pair, torch.masked.masked_tensor(torch.ones(1), torch.tensor([True])))
