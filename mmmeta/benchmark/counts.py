"""What a piece of work asks of a GPU, counted with none: launches, bytes, and waits for the device."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from mmmeta.ops.devices import cpu_as_gpu

_FREE = ("empty", "new_empty", "_unsafe_view", "detach", "lift", "_record", "promote_types")
# The CPU needs a value, or the result's size, before it can go on.
_WAITS = (
    "_local_scalar_dense",
    "nonzero",
    "masked_select",
    "_unique",
    "unique",
    "equal",
    "is_nonzero",
    "nms",
)


class Count(TorchDispatchMode):
    """Each op is a launch, and each tensor that it takes or gives counts whole, as if there were no cache."""

    def __init__(self) -> None:
        super().__init__()
        self.launches: Counter[str] = Counter()
        self.bytes = self.waits = 0

    def add(self, name: str, arguments: Any) -> None:
        self.launches[name] += 1
        tensors = [item for item in tree_flatten(arguments)[0] if isinstance(item, Tensor)]
        self.bytes += sum(tensor.numel() * tensor.element_size() for tensor in tensors)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        name = op.overloadpacket.__name__
        if not (op.is_view or op.namespace == "prim" or name.startswith(_FREE)):
            self.add(name, (args, result))
        self.waits += name.startswith(_WAITS) or _selects_by_mask(name, args)
        return result


@dataclass(frozen=True)
class CountRow:
    name: str
    launches: int
    gigabytes: float
    waits: int

    @classmethod
    def of(cls, name: str, count: Count) -> "CountRow":
        return cls(name, count.launches.total(), count.bytes / 1e9, count.waits)


@dataclass(frozen=True)
class Counted:
    work: str
    rows: list[CountRow]


def _selects_by_mask(name: str, args: Any) -> bool:
    if not name.lstrip("_").startswith("index") or not isinstance(args[1], list | tuple):
        return False
    fills = "put" in name and args[2].numel() == 1
    return not fills and any(index is not None and index.dtype == torch.bool for index in args[1])


@contextmanager
def from_shapes(launched: Callable[[Any, tuple[Any, ...], dict[str, Any]], None]) -> Iterator[None]:
    """Make tensors that hold no values and take a GPU's route. Triton's launches go to `launched`."""

    def run(kernel: Any, *arguments: Any, **options: Any) -> None:
        launched(kernel, arguments, options)

    with (
        patch.object(_kernel_class(), "run", run) if find_spec("triton") else nullcontext(),
        cpu_as_gpu(),
        FakeTensorMode(allow_non_fake_inputs=True),
    ):
        yield


def _kernel_class() -> type:
    from mmmeta.ops.kernels.norm import measure

    return type(measure)  # the interpreter has its own


def traffic(model: torch.nn.Module, shape: tuple[int, ...], training: bool, amp: bool) -> Count:
    """Count a backbone's forward pass, and in training its backward pass."""
    count = Count()
    with (
        from_shapes(lambda kernel, arguments, _: count.add(kernel.__name__, arguments)),
        torch.set_grad_enabled(training),
    ):
        image = torch.empty(shape)
        with count:
            with torch.autocast("cpu", enabled=amp):
                outputs = model.train(training)(image)
            if training:
                weights = [weight for weight in model.parameters() if weight.requires_grad]
                torch.autograd.grad(outputs, weights, [x.detach() for x in outputs], allow_unused=True)
    return count


def outside_the_backbone(model: Any, batch: dict[str, Any]) -> Count:
    """Count a training step's forward and backward pass on real values, which decide what is sampled."""
    data = model.data_preprocessor(batch, True)
    with torch.no_grad():
        features = tuple(item.requires_grad_() for item in model.backbone(data["inputs"]))
    with patch.object(model.backbone, "forward", lambda _: features), cpu_as_gpu():
        for _ in range(2):  # the first fills caches
            model.zero_grad()
            with Count() as count:
                model.parse_losses(model(**data, mode="loss"))[0].backward()
    return count
