"""The pre-norm transformer block."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def attention_weights(query: Tensor, key: Tensor, bias: Tensor | None) -> Tensor:
    scores = (query * query.shape[-1] ** -0.5) @ key.transpose(2, 3)
    return (scores if bias is None else scores + bias).softmax(dim=-1)


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None) -> Tensor:
    """(batch, heads, tokens, size) each, to (batch, tokens, width)."""
    # The CPU's fused kernel is slow in bf16, and a short sequence's weights take little memory.
    if query.device.type == "cpu" and query.dtype == torch.bfloat16 and key.shape[2] <= 512:
        result = attention_weights(query, key, bias) @ value
    else:
        result = functional.scaled_dot_product_attention(query, key, value, bias)
    return result.transpose(1, 2).flatten(2)


def split_heads(projected: Tensor, parts: int, heads: int) -> list[Tensor]:
    batch, tokens, width = projected.shape
    pieces = projected.view(batch, tokens, parts, heads, width // (parts * heads)).unbind(2)
    return [piece.transpose(1, 2) for piece in pieces]


def attend_once(
    query: Tensor, tokens: Tensor, kv_weight: Tensor, kv_bias: Tensor, heads: int, bias: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Attention of one `query` (batch, width). Returns its result (batch, width) and weights (batch, heads, tokens).

    No token is projected: the query goes back through the keys' weights, and the values' weights act on the mixture.
    The keys' bias moves all scores alike, so it drops out.
    """
    width = tokens.shape[2]
    to_keys, to_values = kv_weight.view(2, heads, width // heads, width).unbind(0)
    probes = torch.einsum("bhd,hdw->bhw", query.reshape(-1, heads, width // heads) * (width // heads) ** -0.5, to_keys)
    scores = probes @ tokens.transpose(1, 2)
    weights = (scores if bias is None else scores + bias).softmax(dim=-1)
    return torch.einsum("bhw,hdw->bhd", weights @ tokens, to_values).flatten(1) + kv_bias[width:], weights


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"width {width} must be a multiple of heads {heads}")
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)

    def forward(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        query, key, value = split_heads(self.qkv(tokens), 3, self.heads)
        return self.proj(attend(query, key, value, bias))

    def of_first(self, tokens: Tensor, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The output for the first token alone, and each head's weights."""
        width, weight, offset = tokens.shape[2], self.qkv.weight, self.qkv.bias
        query = functional.linear(tokens[:, 0], weight[:width], offset[:width])
        row = None if bias is None else bias[:, :, 0]
        gathered, weights = attend_once(query, tokens, weight[width:], offset[width:], self.heads, row)
        return self.proj(gathered), weights

    def weights(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        """How much each token attends to each, averaged over the heads."""
        query, key, _ = split_heads(self.qkv(tokens), 3, self.heads)
        return attention_weights(query, key, bias).mean(dim=1)


class Block(nn.Module):
    """`bias` is added to the attention scores: it masks padding, or carries relative positions."""

    worth_compiling = True

    def __init__(self, width: int, heads: int, mlp_ratio: float) -> None:
        super().__init__()
        hidden = round(width * mlp_ratio)
        self.norm1 = nn.LayerNorm(width, eps=1e-6)
        self.attn = Attention(width, heads)
        self.norm2 = nn.LayerNorm(width, eps=1e-6)
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width))

    def forward(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        tokens = tokens + self.attn(self.norm1(tokens), bias)
        return tokens + self.mlp(self.norm2(tokens))

    def first_token(self, tokens: Tensor, bias: Tensor | None = None) -> Tensor:
        """The first token of `forward`, for almost none of its work."""
        first = tokens[:, 0] + self.attn.of_first(self.norm1(tokens), bias)[0]
        return first + self.mlp(self.norm2(first))


def init_linear(module: nn.Module, std: float = 0.02) -> None:
    if isinstance(module, nn.Linear):
        nn.init.trunc_normal_(module.weight, std=std)
        if module.bias is not None:
            nn.init.zeros_(module.bias)


def patchify(image: Tensor, size: int) -> Tensor:
    """(batch, channels, x, y, z) to (batch, patches, channels × size³)."""
    batch, channels, width, height, depth = image.shape
    cubes = image.reshape(batch, channels, width // size, size, height // size, size, depth // size, size)
    return cubes.permute(0, 2, 4, 6, 1, 3, 5, 7).reshape(batch, -1, channels * size * size * size)


class PatchEmbedding(nn.Module):
    """The same as a convolution whose stride is its size, but several times faster."""

    worth_compiling = True

    def __init__(self, channels: int, size: int, width: int) -> None:
        super().__init__()
        self.size = size
        self.proj = nn.Linear(channels * size**3, width)

    def forward(self, image: Tensor) -> Tensor:
        return self.proj(patchify(image, self.size))
