"""Trains a recommender, with embeddings of users, films and bags of genres, on made-up ratings."""

import torch
from torch import Tensor, nn

from side_by_side import steps_wanted, train

USERS, FILMS, GENRES, WIDTH = 60, 40, 12, 8


class Recommender(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.users, self.films = nn.Embedding(USERS, WIDTH), nn.Embedding(FILMS, WIDTH)
        self.genres = nn.EmbeddingBag(GENRES, WIDTH)
        self.score = nn.Linear(WIDTH, 1)

    def forward(self, users: Tensor, films: Tensor, genres: Tensor) -> Tensor:
        score: Tensor = self.score(self.users(users) * (self.films(films) + self.genres(genres)))
        return score.squeeze(1)


def main(steps: int) -> float:
    torch.manual_seed(0)
    tastes, traits, genres = torch.randn(USERS, 2), torch.randn(GENRES, 2), torch.randint(GENRES, (FILMS, 3))
    likes = (tastes @ traits[genres].mean(1).t() > 0).float()
    pairs = torch.randperm(USERS * FILMS)

    def batch(chosen: Tensor) -> tuple[Tensor, ...]:
        users, films = chosen // FILMS, chosen % FILMS
        return users, films, genres[films], likes[users, films]

    held_out = batch(pairs[:400])
    batches = [batch(pairs[torch.randint(400, len(pairs), (128,))]) for _ in range(steps)]
    loss_of = nn.BCEWithLogitsLoss()
    predictions = train(Recommender(), lambda weights: torch.optim.Adam(weights, 0.05), loss_of, batches, held_out)
    accuracy = float(((predictions > 0) == held_out[-1]).float().mean())
    print(f"{accuracy:.1%} of 400 held-out likes are right")
    return accuracy


if __name__ == "__main__":
    main(steps_wanted(__doc__, 100))
