"""A torch device that computes on the CPU, and is as strict as a GPU about where tensors are.

It refuses a mix of devices and, like Apple's MPS, float64. It counts copies to and from the host.
It says nothing of a real GPU's speed, memory or kernels. Importing this module changes torch for
the whole process, through private functions, and must come before any backward pass. A refusal
inside one aborts the process, as torch cannot unwind through a device written in Python.
"""

import collections

import torch
from torch.utils import _pytree as pytree
from torch.utils import backend_registration
from torch.utils._python_dispatch import return_and_correct_aliasing

NAME = "standin"
backend_registration._setup_privateuseone_for_python_backend(NAME)
torch.get_device_module(NAME).get_amp_supported_dtype = lambda: [torch.float16, torch.bfloat16]
DEVICE, HOST = torch.device(NAME, 0), torch.device("cpu")
aten = torch.ops.aten

has_float64 = False
"""Set this to stand in for CUDA."""
transfers = collections.Counter()
"""How many copies went "to device" and "to host"."""

_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Held(torch.Tensor):
    """A tensor on the device, whose numbers are those of a tensor on the host."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        if inner.dtype == torch.float64 and not has_float64:
            raise TypeError("the stand-in device has no float64")
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset()}
        with torch.inference_mode(False):  # or a view of a parameter could not be wrapped
            held = cls._make_wrapper_subclass(
                cls, inner.shape, dtype=inner.dtype, device=DEVICE, **layout
            )
        held.inner = inner
        return held

    def __repr__(self):
        return f"Held({self.inner})"

    def tolist(self):
        return self.detach().cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("a tensor on the stand-in device must be copied to the host first")
        return self.detach().cpu().numpy()

    @classmethod
    def __torch_dispatch__(cls, operation, _, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operation is aten.copy_.default:
            return _copy(args[1], args[0])
        _refuse_a_mix(operation, args, kwargs)
        plain_args, plain_kwargs = pytree.tree_map_only(Held, _inner, (args, kwargs))
        if kwargs.get("device") is not None:
            plain_kwargs["device"] = HOST
        compute = _lstm_cell if operation is aten._thnn_fused_lstm_cell.default else operation
        with torch.autocast("cpu", enabled=False):
            result = compute(*plain_args, **plain_kwargs)
        if kwargs.get("device") == HOST:
            if operation is aten._to_copy.default:
                _count(args[0], result)
            return result
        transfers["to host"] += operation is aten._local_scalar_dense.default
        result = pytree.tree_map_only(torch.Tensor, Held, result)
        return return_and_correct_aliasing(operation, args, kwargs, result)


def _inner(tensor):
    return tensor.inner if isinstance(tensor, Held) else tensor


def _refuse_a_mix(operation, args, kwargs):
    """As on CUDA, the host may give single numbers, and indices into a tensor on the device."""
    if operation.overloadpacket in _INDEXING and isinstance(args[0], Held):
        transfers["to device"] += sum(index is not None and index.is_cpu for index in args[1])
        args = args[:1] + args[2:]
    written = args[0] if operation._schema.is_mutable else None
    for leaf in pytree.tree_leaves((args, kwargs)):
        if torch.is_tensor(leaf) and leaf.is_cpu and (leaf.ndim or leaf is written):
            raise RuntimeError(f"{operation} got tensors on two devices, {DEVICE} and cpu")


def _count(source, target):
    if source.is_cpu != target.is_cpu:
        if target.dtype == torch.float64 and not has_float64:
            raise TypeError("the stand-in device cannot copy into float64")
        transfers["to host" if target.is_cpu else "to device"] += 1


def _copy(source, target, non_blocking=False):
    _count(source, target)
    _inner(target).copy_(_inner(source))
    return target


def _lstm_cell(from_input, from_hidden, cell, input_bias, hidden_bias):
    """The one step of an LSTM for which torch has no CPU kernel."""
    gates = from_input + from_hidden + input_bias + hidden_bias
    admit, forget, candidate, emit = gates.chunk(4, dim=1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell, gates


def _made_on_the_host(factory):
    return lambda *args, **kwargs: Held(factory(*args, **kwargs | {"device": HOST}))


_library = torch.library.Library("aten", "IMPL")
_library.impl("_copy_from", _copy, "PrivateUse1")
# Left to torch, arange and eye would resize an empty tensor, which a wrapper cannot follow.
for _factory in (
    *(aten.empty.memory_format, aten.empty_strided.default, aten.eye.default, aten.eye.m),
    *(aten.arange.default, aten.arange.start, aten.arange.start_step),
):
    _library.impl(_factory, _made_on_the_host(_factory), "PrivateUse1")
# Autocast changes nothing here. Its tests bite on the CPU and on real GPUs.
_every_operation = torch.library.Library("_", "IMPL")
_every_operation.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
