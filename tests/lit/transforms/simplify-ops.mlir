// RUN: tenon-opt %s --simplify-ops | FileCheck %s

!x = !tn.tensor<[n], f32>

// CHECK-LABEL: func @identity_views_and_repeats_vanish
// CHECK-NEXT: %[[EXP:.*]] = tn.map "exp" %arg0
// CHECK-NEXT: return %[[EXP]], %[[EXP]]
func.func @identity_views_and_repeats_vanish(%x: !x) -> (!x, !x) {
  %same = tn.reshape %x : (!x) -> !x
  %whole = tn.slice %same {starts = #tn.dims<[0]>, steps = #tn.dims<[1]>} : (!x) -> !x
  %unused = tn.map "log" %x : (!x) -> !x
  %unused2 = tn.map "sin" %unused : (!x) -> !x
  %unused3 = tn.map "cos" %unused2 : (!x) -> !x
  %unused4 = tn.map "tan" %unused3 : (!x) -> !x
  %a = tn.map "exp" %whole : (!x) -> !x
  %b = tn.map "exp" %x : (!x) -> !x
  return %a, %b : !x, !x
}

// CHECK-LABEL: func @reversal_stays
// CHECK-NEXT: tn.slice
func.func @reversal_stays(%x: !x) -> !x {
  %reversed = tn.slice %x {starts = #tn.dims<[n - 1]>, steps = #tn.dims<[-1]>} : (!x) -> !x
  return %reversed : !x
}
