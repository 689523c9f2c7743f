"""Each kind of parallelism gives the losses of one process."""

import functools

import pytest
from jobs import dist, job, needs_gpu, torch

STEPS, BATCH, WIDTH = 8, 64, 16
nn = torch.nn


def new_model(device):
    torch.manual_seed(0)
    layers = [nn.Linear(WIDTH, 32), nn.Tanh(), nn.Linear(32, WIDTH), nn.Linear(WIDTH, WIDTH)]
    return nn.Sequential(*layers).to(device)


def batches(device, part=slice(None)):
    dice = torch.Generator().manual_seed(1)
    for _ in range(STEPS):
        inputs = torch.randn(BATCH, WIDTH, generator=dice)[part].to(device)
        yield inputs, inputs.flip(1)


def train(model, device, part=slice(None)):
    optimiser, losses = torch.optim.SGD(model.parameters(), lr=2.0, foreach=False), []
    for inputs, wanted in batches(device, part):
        optimiser.zero_grad()
        (loss := nn.functional.mse_loss(model(inputs), wanted)).backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


def mesh(device):
    return dist.device_mesh.init_device_mesh(device.type, (2,))


def ddp(rank, device):
    model = nn.parallel.DistributedDataParallel(new_model(device))
    return train(model, device, slice(rank, None, dist.get_world_size()))


def fsdp2(rank, device):
    from torch.distributed.fsdp import fully_shard

    model, ranks = new_model(device), mesh(device)
    for part in (model[0], model[2], model):
        fully_shard(part, mesh=ranks)
    return train(model, device, slice(rank, None, 2))


def tensor_parallel(rank, device):
    from torch.distributed.tensor import parallel

    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    return train(parallel.parallelize_module(new_model(device), mesh(device), plan), device)


def pipeline(rank, device):
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    part, losses = new_model(device)[2 * rank : 2 * rank + 2], []
    schedule = Schedule1F1B(PipelineStage(part, rank, 2, device), 4, nn.functional.mse_loss)
    optimiser = torch.optim.SGD(part.parameters(), lr=2.0)
    for inputs, wanted in batches(device):
        optimiser.zero_grad()
        parts = []
        schedule.step(inputs) if rank == 0 else schedule.step(target=wanted, losses=parts)
        optimiser.step()
        losses.append(sum(it.item() for it in parts) / 2)
    return losses


@functools.cache
def losses_of_one_process():
    return job(lambda _, device: train(new_model(device), device), ranks=1)[0]


def check_losses(by_rank):
    reference = losses_of_one_process()
    mean = [sum(losses) / len(losses) for losses in zip(*by_rank, strict=True)]
    assert mean == pytest.approx(reference, rel=1e-5) and reference[-1] < 0.9 * reference[0]


ON_GPU = [(it, "cuda") for it in (ddp, fsdp2, tensor_parallel, pipeline)] + [(ddp, "mixed")]


@pytest.mark.parametrize(
    ("body", "layout"),
    [(it, "cpu") for it in (ddp, fsdp2, tensor_parallel, pipeline)]
    + [pytest.param(*it, marks=needs_gpu) for it in ON_GPU],
)
def test_it_matches_one_process(body, layout):
    check_losses(job(body, ranks=2, layout=layout))
