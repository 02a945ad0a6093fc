"""The CPU that code is compiled for: this machine's, unless Numba's variables name another."""

import os
from dataclasses import dataclass
from functools import cached_property

from .uninterrupted import run_uninterrupted

# What a CPU that is named without its features takes from this machine.
_COMMON_FEATURES = ("avx", "avx2", "f16c", "fma")


@dataclass(frozen=True)
class Cpu:
    """A CPU in LLVM's terms. `features` is a list such as "+avx2,-avx512f"."""

    triple: str
    name: str
    features: str

    def has(self, *features: str) -> bool:
        return self._present.issuperset(features)

    @cached_property
    def _present(self) -> set[str]:
        return {each[1:] for each in self.features.split(",") if each.startswith("+")}

    @property
    def x86(self) -> bool:
        return self.triple.startswith("x86")

    @property
    def arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def amd(self) -> bool:
        """Only AMD's CPUs have SSE4a."""
        return self.has("sse4a")

    @property
    def has_avx2(self) -> bool:
        return self.has("avx2")

    @property
    def has_avx512(self) -> bool:
        return self.has("avx512f", "avx512bw", "avx512dq", "avx512vl")

    @property
    def dots_bfloat16(self) -> bool:
        return self.has_avx512 and self.has("avx512bf16")

    @property
    def register_bytes(self) -> int:
        return 64 if self.has_avx512 else 32 if self.has_avx2 else 16

    @property
    def vector_registers(self) -> int:
        return 32 if self.has_avx512 or self.arm else 16

    @property
    def fuses_multiply_add(self) -> bool:
        return self.arm or self.has("fma")

    @property
    def converts_float16(self) -> bool:
        return self.arm or self.has("f16c")


def _find_cpu() -> Cpu:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    try:
        own_features = dict(binding.get_host_cpu_features())
    except RuntimeError:  # LLVM can't list them on every system.
        own_features = {}
    name, features = os.environ.get("NUMBA_CPU_NAME"), os.environ.get("NUMBA_CPU_FEATURES")
    if features is None and name:
        common = () if name.lower() == "generic" else _COMMON_FEATURES
        features = ",".join(f"+{feature}" for feature in common if own_features.get(feature))
    elif features is None:
        signs = {feature: "+" if present else "-" for feature, present in own_features.items()}
        features = ",".join(sign + feature for feature, sign in sorted(signs.items()))
    return Cpu(binding.get_process_triple(), name or binding.get_host_cpu_name(), features)


CPU = run_uninterrupted(_find_cpu)
