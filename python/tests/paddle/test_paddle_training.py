"""Parallel training gives the weights that one process gets from the whole batch."""

import numpy as np
import pytest
from paddle_support import RANKS, dist, paddle, rank

pytestmark = pytest.mark.on_ranks

STEPS = 4
OPTIMIZERS = [
    *("SGD", "Momentum", "Adam", "AdamW", "Adamax", "NAdam", "RAdam"),
    *("Adagrad", "Adadelta", "RMSProp", "Lamb", "Rprop"),
]


def make_model():
    paddle.seed(0)
    nn = paddle.nn
    return nn.Sequential(nn.Linear(8, 32), nn.LayerNorm(32), nn.Tanh(), nn.Linear(32, 4))


def make_optimizer(name, model):
    return getattr(paddle.optimizer, name)(0.01, parameters=model.parameters())


def batch(step, rows):
    data = np.random.default_rng(step).standard_normal((2 * RANKS, 12), "float32")[rows]
    return data[:, :8], data[:, 8:]


def loss_of(model, step, rows):
    inputs, targets = map(paddle.to_tensor, batch(step, rows))
    return paddle.nn.functional.mse_loss(model(inputs), targets)


def train(model, optimizer, rows=np.s_[rank::RANKS]):
    for step in range(STEPS):
        loss_of(model, step, rows).backward()
        optimizer.step()
        optimizer.clear_grad()


def check_against_one_process(weights, optimizer_name):
    paddle.set_device("cpu")
    try:
        model = make_model()
        train(model, make_optimizer(optimizer_name, model), np.s_[:])
    finally:
        paddle.set_device("unisono")
    for actual, expected in zip(weights, model.parameters(), strict=True):
        np.testing.assert_allclose(np.array(actual), expected.numpy(), atol=2e-5)


@pytest.mark.parametrize(
    ("optimizer", "find_unused"), [*((name, False) for name in OPTIMIZERS), ("SGD", True)]
)
def test_data_parallel(optimizer, find_unused):
    model = make_model()
    # All ranks must start from rank 0's weights.
    model[0].weight.set_value(model[0].weight + rank)
    parallel = paddle.DataParallel(model, find_unused_parameters=find_unused)
    train(parallel, make_optimizer(optimizer, model))
    check_against_one_process(model.parameters(), optimizer)


def test_data_parallel_with_accumulated_gradients():
    model = paddle.DataParallel(make_model())
    optimizer = make_optimizer("SGD", model)
    for step in range(STEPS):
        with model.no_sync():
            (loss_of(model, step, [2 * rank]) / 2).backward()
        (loss_of(model, step, [2 * rank + 1]) / 2).backward()
        optimizer.step()
        optimizer.clear_grad()
    check_against_one_process(model.parameters(), "SGD")


def test_data_parallel_with_to_static():
    model = paddle.DataParallel(paddle.jit.to_static(make_model(), full_graph=True))
    train(model, make_optimizer("AdamW", model))
    check_against_one_process(model.parameters(), "AdamW")


def test_batch_norm_keeps_its_statistics_in_a_static_graph():
    layer, (inputs, _) = paddle.nn.BatchNorm1D(8, momentum=0.5), batch(0, np.s_[:])
    paddle.jit.to_static(layer, full_graph=True)(paddle.to_tensor(inputs))
    np.testing.assert_allclose(layer.state_dict()["_mean"], inputs.mean(axis=0) / 2, atol=1e-6)


@pytest.mark.parametrize("level", ["os", "os_g"])
def test_sharded_optimizer(level):
    model = make_model()
    sharded, optimizer, _ = dist.sharding.group_sharded_parallel(
        model, make_optimizer("AdamW", model), level
    )
    train(sharded, optimizer)
    check_against_one_process(model.parameters(), "AdamW")


@pytest.mark.parametrize(
    ("optimizer", "device"), [*((name, "unisono") for name in OPTIMIZERS), ("AdamW", "cpu")]
)
def test_data_parallel_in_a_static_graph(optimizer, device):
    initial = [weight.numpy() for weight in make_model().parameters()]
    paddle.enable_static()
    try:
        main, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(main, startup):
            model = make_model()
            inputs, targets = paddle.static.data("x", [-1, 8]), paddle.static.data("y", [-1, 4])
            loss = paddle.nn.functional.mse_loss(model(inputs), targets)
            updater = make_optimizer(optimizer, model)
            pairs = updater.backward(loss)
            for _, gradient in pairs:
                dist.all_reduce(gradient, dist.ReduceOp.AVG)
            updater.apply_gradients(pairs)
        executor = paddle.static.Executor(paddle.CPUPlace() if device == "cpu" else None)
        executor.run(startup)
        scope = paddle.static.global_scope()
        weights = [scope.find_var(each.name).get_tensor() for each in model.parameters()]
        for weight, value in zip(weights, initial, strict=True):
            weight.set(value, executor.place)
        for step in range(STEPS):
            executor.run(main, dict(zip("xy", batch(step, np.s_[rank::RANKS]), strict=True)))
    finally:
        paddle.disable_static()
    check_against_one_process(weights, optimizer)
