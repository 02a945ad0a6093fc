"""Code for CPUs other than this machine's."""

import platform

import pytest
from llvmlite import binding

from opyard.backends.compiled.codegen.cpu import CPU
from tests.processes import run_python

FOR_ARM = """
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.get_process_triple = lambda: "aarch64-unknown-linux-gnu"
    from opyard.backends.compiled.codegen import jit, launch, llvm

    def compile_without_loading(program):
        module = binding.parse_assembly(jit.text_of(program))
        module.triple = llvm.CPU.triple
        print(llvm._machine().emit_assembly(module))
"""


def can_compile_for_arm():
    binding.initialize_all_targets()
    try:
        binding.Target.from_triple("aarch64-unknown-linux-gnu")
    except RuntimeError:
        return False
    return True


@pytest.mark.skipif(not can_compile_for_arm(), reason="this llvmlite has no Arm target")
def test_on_arm_a_launch_resets_the_float_mode_and_a_quantizer_compiles():
    source = f"""{FOR_ARM}
    compile_without_loading(launch.Launcher())
    launch.address_of = lambda program: compile_without_loading(program) or 0
    launch._bind_launcher = lambda: lambda words: lambda *arrays: None
    ops.dynamic_block_quant(np.ones((4, 256), "bfloat16"), dst_type="hifloat8", device="numba")
    """
    assembly = run_python(source, NUMBA_CPU_NAME="generic").stdout.split()
    assert {"mrs", "msr", "FPCR", "tbl"} <= set(assembly)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 CPU")
@pytest.mark.skipif(not CPU.has_avx512, reason="needs AVX-512")
def test_the_oldest_kind_of_avx512_gives_the_reference_s_bits():
    """It has no byte permutes, and its divider is so slow that quantizers only multiply."""
    source = """
    from tests.compiled import test_shortcuts

    test_shortcuts.test_blocks_at_every_tie("int8")
    test_shortcuts.test_blocks_at_every_tie("float8_e5m2")
    print("same")
    """
    features = "+avx,+avx2,+f16c,+fma,+avx512f,+avx512bw,+avx512dq,+avx512vl"
    done = run_python(source, NUMBA_CPU_NAME="skylake-avx512", NUMBA_CPU_FEATURES=features)
    assert done.stdout == "same\n"
