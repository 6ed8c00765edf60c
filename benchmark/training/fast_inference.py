"""Running a frozen network faster, without changing it or making a copy of it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from benchmark.training.device import autocast, has_only_avx2
from benchmark.training.layers import tensors_in

Weights = tuple[Tensor, Tensor | None]
"""A layer's weight and bias."""
MOST_SCORES = 2**26
"""The most attention scores of one image that are held at once. PyTorch's own kernel holds only a block."""
SCORES_IN_CACHE = 2**19


class FastInference(TorchFunctionMode):
    """A context in which the linear layers and convolutions of one frozen network take a quicker path.

    BatchNorm is folded into the convolution before it, and weights are cast to `dtype` once and kept. On a
    CPU convolutions go to oneDNN, and so do linear layers wherever it can be faster than MKL. There
    attention in bfloat16 and bicubic enlargement become plain matrix products.
    A 16-bit `dtype` needs autocast as well. `example` is a small batch of inputs.
    """

    def __init__(self, network: nn.Module, example: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype, self.onednn = dtype, example.is_cpu and torch.backends.mkldnn.is_available()
        self.onednn_linear = self.onednn and not has_only_avx2(example.device)
        # Without AMX, PyTorch's attention kernel makes no use of a processor's bfloat16 units.
        has_amx = torch.cpu.get_capabilities().get("amx_bf16")
        self.plain_attention = self.onednn and dtype == torch.bfloat16 and not has_amx
        self.prepared: dict[Tensor, Weights] = {}
        with torch.no_grad(), _ConvolutionsWithNorms() as found:
            found.use(network(example))
        self.norms = {weight: norm for weight, norm in found.norms.items() if weight not in found.shared}
        self.folded = {norm["running_mean"] for norm in self.norms.values()}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is functional.batch_norm and args[1] in self.folded:
            return args[0]
        if _is_plain_convolution(func, args):
            return self._convolution(*args)
        if func is functional.linear and len(args) == 3 and isinstance(args[1], nn.Parameter):
            return self._linear(*args)
        if self.plain_attention and _is_plain_attention(func, args, kwargs):
            return _attention(*(each.to(self.dtype) for each in args))
        if _is_plain_enlargement(func, args, kwargs):
            return _enlarged(args[0], kwargs["size"])
        return func(*args, **kwargs)

    def _convolution(self, inputs: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
        if weight not in self.prepared:
            weights: Weights = weight, bias
            if norm := self.norms.get(weight):
                statistics = (norm[key] for key in ("running_mean", "running_var", "eps", "weight", "bias"))
                weights = fuse_conv_bn_weights(weight, bias, *statistics)
            self.prepared[weight] = self._cast(*weights)
        stride, padding, *rest = settings
        if self.onednn and isinstance(padding, tuple):
            inputs = inputs.to(self.dtype).contiguous(memory_format=torch.channels_last)
            return torch.mkldnn_convolution(inputs, *self.prepared[weight], padding, stride, *rest)
        return functional.conv2d(inputs.to(self.dtype), *self.prepared[weight], *settings)

    def _linear(self, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if weight not in self.prepared:
            matrix, offsets = self._cast(weight, bias)
            if self.onednn_linear:
                matrix = torch.ops.mkldnn._reorder_linear_weight(matrix, inputs.numel() // inputs.shape[-1])
            self.prepared[weight] = matrix, offsets
        arguments = inputs.to(self.dtype), *self.prepared[weight]
        if self.onednn_linear:
            return torch.ops.mkldnn._linear_pointwise(*arguments, "none", [], "")  # type: ignore[no-any-return]
        return functional.linear(*arguments)

    def _cast(self, weight: Tensor, bias: Tensor | None) -> Weights:
        return weight.to(self.dtype), None if bias is None else bias.to(self.dtype)


class LinearAsConvolution(TorchFunctionMode):
    """Sends float32 linear layers to oneDNN, as `FastInference` does, but keeps no copy of the weights."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        plain = torch.backends.mkldnn.is_available() and not torch.is_autocast_enabled("cpu")
        if func is functional.linear and plain and not kwargs and args[0].device.type == "cpu":
            inputs, weight, *bias = args
            maps = inputs.reshape(1, -1, 1, inputs.shape[-1]).permute(0, 3, 1, 2)
            filters, offsets = weight[:, :, None, None], bias[0] if bias else None
            found = torch.mkldnn_convolution(maps, filters, offsets, (0, 0), (1, 1), (1, 1), 1)
            return found.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)
        return func(*args, **(kwargs or {}))


def _is_plain_convolution(func: Any, args: Any) -> bool:
    """Whether this is a call as `nn.Conv2d` makes it, with a weight that does not change between calls."""
    return func is functional.conv2d and len(args) == 7 and isinstance(args[1], nn.Parameter)


def _is_plain_attention(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether this is attention with no mask or other option, on images × heads × tokens × channels."""
    return (
        func is functional.scaled_dot_product_attention
        and len(args) == 3
        and _has_no_options(kwargs)
        and all(each.ndim == 4 and each.shape[:2] == args[0].shape[:2] for each in args)
        and _scores_per_image(*args[:2]) <= MOST_SCORES
    )


def _has_no_options(kwargs: dict[str, Any], *besides: str) -> bool:
    return not any(isinstance(kwargs[key], Tensor) or kwargs[key] for key in kwargs.keys() - besides)


def _scores_per_image(queries: Tensor, keys: Tensor) -> int:
    return queries.shape[1] * queries.shape[2] * keys.shape[2]


def _attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    # Softmax ignores what all keys have in common. Without it the scores are small, and round far less.
    keys = (keys - keys.mean(2, keepdim=True)).mul_(keys.shape[3] ** -0.5)
    images = max(1, SCORES_IN_CACHE // _scores_per_image(queries, keys))
    pieces = zip(queries.split(images), keys.split(images), values.split(images), strict=True)
    # Callers put the tokens before the heads next, which this layout makes free.
    found = [((query @ key.mT).softmax(3) @ value).transpose(1, 2) for query, key, value in pieces]
    return torch.cat(found).transpose(1, 2)


def _is_plain_enlargement(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether this is a bicubic resizing on a CPU, as `networks.resized` asks for it."""
    return (
        func is functional.interpolate
        and kwargs["mode"] == "bicubic"
        and isinstance(kwargs["size"], tuple)
        and _has_no_options(kwargs, "mode", "size")
        and args[0].is_cpu
        and args[0].dtype == torch.float32
    )


def _enlarged(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize the columns and then the rows, each with the matrix that resizing the identity gives."""
    with autocast(images.device, False):
        rows, columns = (
            functional.interpolate(torch.eye(old)[None, None], (new, old), mode="bicubic")[0, 0]
            for old, new in zip(images.shape[2:], size, strict=True)
        )
        return rows @ (images @ columns.T)


class _ConvolutionsWithNorms(TorchFunctionMode):
    """Finds the BatchNorm after each convolution, by the convolution's weight.

    `shared` holds the weights that cannot take a norm in, because their outputs have another use or because
    the convolution or the norm runs more than once.
    """

    def __init__(self) -> None:
        super().__init__()
        self.norms: dict[Tensor, dict[str, Any]] = {}
        self.shared: set[Tensor] = set()
        self.made_by = WeakTensorKeyDictionary()
        self.seen: dict[Tensor, Tensor | None] = {}

    def use(self, *values: Any) -> None:
        self.shared |= {self.made_by[each] for each in tensors_in(list(values)) if each in self.made_by}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is functional.batch_norm and not kwargs["training"]:
            weight = self.made_by.get(args[0])
            if args[1] in self.seen or weight in self.norms:
                self.shared |= {each for each in (weight, self.seen.get(args[1])) if each is not None}
            elif weight is not None:
                self.norms[weight] = {"running_mean": args[1], "running_var": args[2], **kwargs}
            self.seen[args[1]] = weight
        elif tensors_in([result]):  # Reading a shape is not a use.
            self.use(*args, *(kwargs or {}).values())
        if _is_plain_convolution(func, args):
            if args[1] in self.seen:
                self.shared.add(args[1])
            self.made_by[result] = self.seen[args[1]] = args[1]
        return result
