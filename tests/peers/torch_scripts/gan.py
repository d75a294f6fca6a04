"""A Wasserstein GAN with a gradient penalty, which needs second derivatives of the critic."""

import torch
from common import initialize, normal
from torch import autograd, nn


def gradient_penalty(critic, real, fake):
    alpha = normal(real.size(0), 1, 1, 1).sigmoid()
    mixed = (alpha * real + (1 - alpha) * fake).requires_grad_(True)
    scores = critic(mixed)
    gradients = autograd.grad(scores, mixed, torch.ones_like(scores), create_graph=True, retain_graph=True)[0]
    return ((gradients.view(len(real), -1).norm(2, dim=1) - 1) ** 2).mean()


def main():
    generator = nn.Sequential(
        nn.Linear(6, 32, bias=False),
        nn.Unflatten(1, (8, 2, 2)),
        nn.BatchNorm2d(8),
        nn.ReLU(True),
        nn.ConvTranspose2d(8, 4, 4, 2, 1),
        nn.Upsample(scale_factor=2),
        nn.Conv2d(4, 1, 3, padding=1),
        nn.Tanh(),
    )
    critic = nn.Sequential(
        nn.Conv2d(1, 4, 4, 2, 1),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv2d(4, 8, 3, 1, 1, bias=False),
        nn.InstanceNorm2d(8, affine=True),
        nn.LeakyReLU(0.2, inplace=True),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(32, 16),
        nn.LayerNorm(16),
        nn.LeakyReLU(0.2),
        nn.Linear(16, 1, bias=False),
    )
    optimizer_g = torch.optim.RMSprop(initialize(generator).parameters(), lr=2e-4)
    optimizer_d = torch.optim.Adam(initialize(critic).parameters(), lr=2e-3, betas=(0.5, 0.9))
    pattern, losses = normal(1, 1, 8, 8), []
    for step in range(16):
        real, fake = torch.tanh(pattern + 0.2 * normal(8, 1, 8, 8)), generator(normal(8, 6))
        critic.zero_grad()
        penalty = gradient_penalty(critic, real, fake.detach())
        loss_d = critic(fake.detach()).mean() - critic(real).mean() + 10 * penalty
        loss_d.backward()
        optimizer_d.step()
        losses += [loss_d.item(), penalty.item()]
        if step % 2:
            generator.zero_grad()
            loss_g = -critic(fake).mean()
            loss_g.backward()
            optimizer_g.step()
            losses.append(loss_g.item())
    return losses
