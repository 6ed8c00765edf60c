"""A pretend CUDA card, for machines that have none.

A tensor on the card says that it is on `cuda`, and keeps its numbers in a CPU tensor. So PyTorch and bench
take their CUDA paths and get real results, while the card refuses operations that mix devices, and records
kernel launches and waits. It cannot show a missing kernel, or how long anything takes.
"""

import operator
import traceback
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
import torch._dynamo  # PyTorch would import this late, and refuse the functions that the card patches.
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from benchmark.training.device import low_precision
from benchmark.training.loaders import release_arrays

aten = torch.ops.aten
CUDA = torch.device("cuda", 0)
READ_VALUES = {
    aten._local_scalar_dense,
    aten.nonzero,
    aten.masked_select,
    aten.bincount,
    aten.equal,
    aten._unique2,
}
"""Their results, or the shapes of those, depend on values that the host has to wait for."""
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
NO_KERNEL = ("empty", "_unsafe_view", "record_function")
STEP = {"train_batch", "accumulate", "update"}
"""The functions that make up a training step."""


class CardTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        with torch.inference_mode(False):  # A view of an ordinary tensor has to be one too.
            tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=CUDA, **layout)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return Card().__torch_dispatch__(func, types, args, kwargs)

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"CardTensor({self.held})"


class Card(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.launches, self.waits = Counter(), []
        """`waits` holds, for each wait, the names of the functions that were running."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, torch.Tensor)]
        on_card = {id(tensor.held): tensor for tensor in tensors if isinstance(tensor, CardTensor)}
        target = kwargs.get("device")
        if not on_card and not (target and target.type == "cuda"):
            return func(*args, **kwargs)
        has, keys = func.has_kernel_for_dispatch_key, torch._C.DispatchKey
        if has(keys.CompositeImplicitAutograd) and not has(keys.CPU):
            with self:  # Inference mode leaves these whole.
                return func.decompose(*args, **kwargs)
        stays = not target or target.type == "cuda"
        self._check(func, args, kwargs, tensors, stays)
        args, kwargs = tree_map(lambda value: getattr(value, "held", value), (args, kwargs))
        result = func(*args, **(kwargs | {"device": torch.device("cpu")} if target else kwargs))
        if not stays or (func is aten.copy_.default and id(result) not in on_card):
            return result

        def placed(value):
            if not isinstance(value, torch.Tensor):
                return value
            return on_card[id(value)] if id(value) in on_card else CardTensor(value)

        return tree_map(placed, result)

    def _check(self, func, args, kwargs, tensors, stays):
        kind, name = func.overloadpacket, func.__name__
        on_host = [tensor for tensor in tensors if not isinstance(tensor, CardTensor)]
        if kind in (aten._to_copy, aten.copy_):
            waits = not stays or (on_host and not (kwargs.get("non_blocking") or any(args[2:])))
        elif kind in INDEXING and isinstance(args[0], CardTensor):
            waits = on_host or any(index is not None and index.dtype == torch.bool for index in args[1])
        else:
            assert not any(tensor.ndim for tensor in on_host), f"{func} mixes the CPU and the card"
            waits = kind in READ_VALUES
        if waits:
            self.waits.append([frame.name for frame in traceback.extract_stack()])
        if not func.is_view and not any(part in name for part in NO_KERNEL):
            self.launches[name] += _kernels(name, args)


def _kernels(name, args):
    """A foreach operation is one kernel only if its lists match in shape. Otherwise it loops."""
    lists = [
        value for value in args if isinstance(value, list | tuple) and value and torch.is_tensor(value[0])
    ]
    looped = name.startswith("_foreach") and len({tuple(item.shape for item in each) for each in lists}) > 1
    return len(lists[0]) if looped else 1


@torch.no_grad()
def _backward(loss):
    """Run the graph node by node, since PyTorch's engine asks the driver for streams."""
    nodes, found = {loss.grad_fn}, [loss.grad_fn]
    for node in found:
        new = {after for after, _ in node.next_functions if after} - nodes
        nodes |= new
        found += new
    gradients = {(loss.grad_fn, 0): torch.ones_like(loss)}
    # A node's sequence number is above those of its inputs, but the nodes of parameters must come last.
    for node in sorted(nodes, key=lambda node: (hasattr(node, "variable"), -node._sequence_nr())):
        given = [gradients.pop((node, slot), None) for slot in range(len(node._input_metadata))]
        if hasattr(node, "variable"):
            parameter, laid_out = node.variable, given[0].stride() == node.variable.stride()
            gradient = given[0] if laid_out else torch.empty_like(parameter).copy_(given[0])
            parameter.grad = gradient if parameter.grad is None else parameter.grad + gradient
            continue
        results = node(*given)
        results = results if isinstance(results, tuple) else (results,)
        for edge, gradient in zip(node.next_functions, results, strict=True):
            if edge[0] and gradient is not None:
                wanted = edge[0]._input_metadata[edge[1]]
                gradient = gradient.sum_to_size(wanted.shape).to(wanted.dtype)
                gradients[edge] = gradients[edge] + gradient if edge in gradients else gradient


@contextmanager
def fake_card(bfloat16=True, free_bytes=2**34):
    answers = {
        "cuda._lazy_init": None,
        "cuda.is_current_stream_capturing": False,
        "cuda.is_bf16_supported": bfloat16,
        "cuda.get_device_name": "Fake card",
        "cuda.mem_get_info": (free_bytes, free_bytes),
        "cuda.reset_peak_memory_stats": None,
        "cuda.max_memory_reserved": 0,
        "cuda.empty_cache": None,
        "cuda.amp.common.amp_definitely_not_available": False,
        "accelerator.synchronize": None,
    }
    torch._C._ensureCUDADeviceGuardSet()
    with ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(patch(f"torch.{name}", lambda *_, answer=answer, **__: answer))
        # Moving a module must make new parameters, as a plain tensor cannot turn into a CardTensor.
        stack.enter_context(patch("torch._has_compatible_shallow_copy_type", operator.is_))
        stack.enter_context(torch.backends.cudnn.flags(enabled=False))
        stack.enter_context(patch.object(CardTensor, "backward", _backward))
        stack.callback(release_arrays)
        stack.callback(low_precision.cache_clear)
        yield stack.enter_context(Card())
