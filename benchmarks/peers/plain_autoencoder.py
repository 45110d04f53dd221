"""The usual PyTorch recipes, written plainly: a full-width training loop, and per-row Sinkhorn."""

import copy
import json
import sys
import time
from itertools import pairwise

import numpy as np
import torch
from torch import nn


def stack(*widths):
    layers = []
    for n_in, n_out in pairwise(widths):
        layers += [nn.Linear(n_in, n_out), nn.BatchNorm1d(n_out), nn.LeakyReLU(0.2)]
    return layers[:-2]


def normalised_distances(points):
    norms = points.square().sum(dim=1)
    distances = (norms + norms[:, None] - 2 * points @ points.T).clamp_min(1e-8).sqrt()
    return distances / distances.max()


def train(file, epochs, device, threads, structure_loss="distance"):
    """Adam at 1e-4, minibatches of 64, 20% validation, and the best epoch kept."""
    torch.manual_seed(0)
    torch.set_num_threads(int(threads))
    with np.load(file) as arrays:
        known, test = (torch.tensor(arrays[name]) for name in ("known", "test"))
    validation, training = known[: len(known) // 5].to(device), known[len(known) // 5 :]
    start = time.process_time()
    genes = known.shape[1]
    encoder = nn.Sequential(*stack(genes, 1024, 256, 16))
    decoder = nn.Sequential(*stack(16, 256, 1024, genes), nn.ReLU())
    network = nn.Sequential(encoder, decoder).to(device)
    optimizer = torch.optim.Adam(network.parameters(), lr=1e-4, weight_decay=1e-5)

    def loss_of(batch):
        latent = encoder(batch)
        if structure_loss == "coast":
            structure = coast_loss(cosine_distances(batch), latent, 50, 20)
        else:
            structure = (normalised_distances(latent) - normalised_distances(batch)).square().mean()
        return (decoder(latent) - batch).square().mean() + structure

    best, epoch_seconds = float("inf"), []
    for _ in range(int(epochs)):
        began = time.perf_counter()
        network.train()
        for rows in torch.randperm(len(training)).split(64):
            optimizer.zero_grad()
            loss_of(training[rows].to(device)).backward()
            optimizer.step()
        network.eval()
        with torch.no_grad():
            loss = float(sum(map(loss_of, validation.split(64))))
        if loss < best:
            best, state = loss, copy.deepcopy(network.state_dict())
            to_best = time.process_time() - start
        epoch_seconds.append(time.perf_counter() - began)
    network.load_state_dict(state)
    with torch.no_grad():
        error = float((network(test.to(device)).cpu() - test).square().mean())
    return {"to_best": to_best, "epoch": float(np.median(epoch_seconds)), "error": error}


def transport(a, b, cost, eps, rounds):
    """Each row's own log-space iteration, with the envelope gradient."""
    with torch.no_grad():
        log_a, log_b = a.clamp_min(1e-30).log(), b.clamp_min(1e-30).log()
        f = torch.zeros_like(a)
        for _ in range(rounds):
            g = -eps * ((f[:, :, None] - cost) / eps + log_a[:, :, None]).logsumexp(dim=1)
            f = -eps * ((g[:, None, :] - cost) / eps + log_b[:, None, :]).logsumexp(dim=2)
    return (a * f + b * g).sum(dim=1).mean()


def cosine_distances(points):
    directions = nn.functional.normalize(points, dim=1)
    return 1 - directions @ directions.T


def coast_loss(D, latent, rounds, self_rounds):
    not_self = torch.diag(D.new_full((len(D),), -torch.inf))
    a = (not_self - D**2 / (2 * D.median() ** 2)).softmax(dim=1)
    b = (not_self - cosine_distances(latent) ** 2 / (2 * np.log(2) ** 2)).softmax(dim=1)
    own = sum(transport(each, each, D, 0.1, self_rounds) for each in (a, b))
    return transport(a, b, D, 0.1, rounds) - own / 2


def coast(file, rounds, self_rounds):
    torch.set_num_threads(1)
    with np.load(file) as arrays:
        D, latent = torch.tensor(arrays["D"]), torch.tensor(arrays["latent"], requires_grad=True)
    times = []
    for _ in range(10):
        start = time.process_time()
        loss = coast_loss(D, latent, int(rounds), int(self_rounds))
        loss.backward()
        times.append(time.process_time() - start)
    return {"seconds": min(times), "value": loss.item()}


if __name__ == "__main__":
    print(json.dumps({"train": train, "coast": coast}[sys.argv[1]](*sys.argv[2:])))
