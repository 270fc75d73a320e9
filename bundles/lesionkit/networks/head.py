"""The output end of any classifier: where embeddings are read, calibration is stored, and gradients start."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import torch
from lesionkit.networks.fusion import WithCovariates
from lesionkit.networks.offers import Classifier
from torch import Tensor, nn


def find_head(network: nn.Module, image: Tensor) -> nn.Linear | None:
    """The linear layer whose output the network returns, if there is one. `image` is one crop that it takes."""
    if isinstance(network, Classifier | WithCovariates):
        return [layer for layer in network.get_submodule("head").modules() if isinstance(layer, nn.Linear)][-1]
    outputs: list[tuple[nn.Linear, Tensor]] = []
    hooks = [
        layer.register_forward_hook(lambda layer, _, output: outputs.append((layer, output)))
        for layer in network.modules()
        if isinstance(layer, nn.Linear)
    ]
    with torch.no_grad():
        logits = network.eval()(image[None].to(next(network.parameters()).device))
    for hook in hooks:
        hook.remove()
    return outputs[-1][0] if outputs and outputs[-1][1].is_set_to(logits) else None


def copy_all_but_head(weights: Mapping[str, Tensor], network: nn.Module, image: Tensor) -> None:
    head = find_head(network, image)
    prefix = next((f"{name}." for name, module in network.named_modules() if module is head), "layout")
    fresh = {name: value for name, value in network.state_dict().items() if name.startswith(prefix) or name == "layout"}
    network.load_state_dict({**weights, **fresh}, strict=True)


@contextmanager
def recording_inputs(*layers: nn.Module) -> Iterator[list[Tensor]]:
    """What `layers` are called with, in the order of the calls."""
    inputs: list[Tensor] = []
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(lambda _, given: inputs.append(given[0].detach())))
        yield inputs


def contributions(logits: Tensor, inputs: list[Tensor]) -> list[Tensor]:
    """Gradient × value: what each number of `inputs` adds to the lead of each case's likeliest class."""
    gradients = torch.autograd.grad((logits.amax(dim=1) - logits.mean(dim=1)).sum(), inputs)
    return [values.detach() * gradient for values, gradient in zip(inputs, gradients, strict=True)]
