"""Word mover's distances from one made-up document to many, by Sinkhorn's iteration on a sparse matrix of words."""

import torch
from torch import Tensor

import torch_hammerblade
from side_by_side import check, steps_wanted

WORDS, DOCUMENTS, SHARPNESS = 500, 64, 2.0


def sampled_product(pattern: Tensor, left: Tensor, right: Tensor) -> Tensor:
    if pattern.is_cpu:
        return (left @ right).sparse_mask(pattern)
    return torch_hammerblade.sddmm(pattern, left, right)


def distances(query: Tensor, documents: Tensor, vectors: Tensor, steps: int) -> Tensor:
    """`query` and each column of `documents` give the shares of words, and `vectors` their meanings."""
    present = query.nonzero().squeeze(1)
    costs = torch.cdist(vectors[present], vectors, compute_mode="donot_use_mm_for_euclid_dist")
    affinity = torch.exp(-SHARPNESS * costs)
    supply = torch.ones(len(present), documents.size(1), device=query.device)
    for _ in range(steps):
        demand = documents * sampled_product(documents, affinity.t(), supply).pow(-1)
        supply = query[present, None] / (affinity @ demand)
    return (supply * ((affinity * costs) @ demand)).sum(0)


def main(steps: int) -> int:
    torch.manual_seed(0)
    vectors = torch.randn(WORDS, 16) / 4
    counts = (torch.rand(WORDS, DOCUMENTS) < 0.04).float()
    shares = counts / counts.sum(0)
    inputs = shares[:, 7], shares.to_sparse(), vectors
    ours = distances(*(tensor.to("hammerblade") for tensor in inputs), steps).cpu()
    check("distances", ours, distances(*inputs, steps))
    print(f"the nearest document to document 7 is document {int(ours.argmin())}")
    return int(ours.argmin())


if __name__ == "__main__":
    main(steps_wanted(__doc__, 15))
