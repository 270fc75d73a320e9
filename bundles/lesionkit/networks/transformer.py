"""The pre-norm transformer block."""

from torch import Tensor, nn
from torch.nn import functional


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None) -> Tensor:
    """(batch, heads, tokens, size) each, to (batch, tokens, width)."""
    return functional.scaled_dot_product_attention(query, key, value, bias).transpose(1, 2).flatten(2)


def split_heads(projected: Tensor, parts: int, heads: int) -> list[Tensor]:
    batch, tokens, width = projected.shape
    pieces = projected.view(batch, tokens, parts, heads, width // (parts * heads)).unbind(2)
    return [piece.transpose(1, 2) for piece in pieces]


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

    def weights(self, tokens: Tensor, bias: Tensor | None = None, queries: int | None = None) -> Tensor:
        """How much the first `queries` tokens, or all, attend to each token, averaged over the heads."""
        query, key, _ = split_heads(self.qkv(tokens), 3, self.heads)
        scores = query[:, :, :queries] @ key.mT * query.shape[-1] ** -0.5
        return (scores if bias is None else scores + bias).softmax(dim=-1).mean(dim=1)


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
