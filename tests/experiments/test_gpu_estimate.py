"""The rules of cost, on a program small enough to count by hand. `make gpu-compile` runs the compiler."""

import pytest

from experiments.gpu_estimate import cost

PROGRAM = """
%gathering (a: f32[1000,64], b: s32[8]) -> f32[8,64] {
  ROOT %g = f32[8,64]{1,0} gather(%a, %b), offset_dims={1}
}
%writing (a: f32[100], b: f32[]) -> f32[100] {
  ROOT %w = f32[100]{0} dynamic-update-slice(%a, %b, %c)
}
%idle (p: s32[]) -> s32[] {
  %p = s32[] parameter(0)
  ROOT %next = s32[] negate(%p)
}
%step (p: (f32[1000,64])) -> (f32[100]) {
  %x = f32[1000,64]{1,0} parameter(0)
  %index = s32[8]{0} parameter(1)
  %left = bf16[4096,2048]{1,0} parameter(2)
  %log = f32[100]{0} parameter(3)
  %loss = f32[] constant(0)
  %rows = f32[8,64]{1,0} fusion(%x, %index), kind=kLoop, calls=%gathering
  %gemm = (bf16[4096,4096]{1,0}, s8[999]{0}) custom-call(%left, %left), a={"lhs_contracting_dimensions":["1"]}
  ROOT %logged = f32[100]{0} fusion(%log, %loss), kind=kLoop, calls=%writing
}
ENTRY %main (p: s32[]) -> s32[] {
  %a = s32[] while(%p), condition=%c, body=%idle, metadata={op_name="sampler/while"}
  ROOT %b = (s32[]) while(%a), condition=%c, body=%step, backend_config={"known_trip_count":{"n":"9"}}
}
"""


def test_each_kernel_is_charged_for_what_it_moves_or_multiplies():
    rows, gemm, logged = cost.step_kernels(PROGRAM)
    assert (rows.nbytes, logged.nbytes) == (2 * 4 * 8 * 64 + 4 * 8, 2 * 4)
    assert (gemm.nbytes, gemm.flops) == (2 * 2 * 4096 * 2048 + 2 * 4096**2, 2 * 4096**2 * 2048)
    assert gemm.seconds == pytest.approx(3e-6 + gemm.flops / 790e12)
    assert rows.seconds == pytest.approx(3e-6 + rows.nbytes / 4.3e12)


def test_only_a_loop_of_unknown_length_reports_to_the_host():
    assert cost.reporting_loops(PROGRAM) == ["sampler/while"]
